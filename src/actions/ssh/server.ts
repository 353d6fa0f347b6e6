import { setTimeout as sleep } from "node:timers/promises";
import type { BuiltInContext } from "../../steps/action";
import type { Tail } from "../tail";
import { awaitCloudInit } from "./cloud-init";
import { type Connection, nameOf } from "./connection";
import { maskCredentials } from "./keys";
import { Link } from "./link";
import { Crowded, Disconnected, execute, type Program } from "./remote";

/** A login from before proves nothing about the server as it is now, so the steps of these phases make their own. */
const checking = ["verify", "confirm", "health", "trial"];

/** In a workflow that goes only for a check that is one SSH action. A function may be polling while clients wait. */
function logsInAfresh({ phase = "provision", stepKind = "" }: BuiltInContext): boolean {
  return checking.includes(phase) || (phase === "check" && /^changeover:(ssh|ansible)\./.test(stepKind));
}

/** Gives an action its server. It logs in when the first program runs. */
export async function onServer<Result>(
  connection: Connection,
  context: BuiltInContext,
  use: (server: Server) => Promise<Result>,
): Promise<Result> {
  for (let hop: Connection | undefined = connection; hop; hop = hop.jump) maskCredentials(hop, context);
  const isCheck = logsInAfresh(context);
  const link = await (isCheck ? Link.own(connection, context) : Link.shared(connection, context));
  try {
    return await use(new Server(link, connection, context));
  } finally {
    if (isCheck) await link.close();
  }
}

export class Server {
  constructor(
    readonly link: Link,
    readonly connection: Connection,
    readonly context: BuiltInContext,
  ) {}

  /** Runs a program once the server is up and has finished booting, and returns the end of its output. */
  async run(program: Program): Promise<Tail> {
    const { link, connection, context } = this;
    for (let tries = 0; ; ) {
      try {
        await link.open(context, connection.connectTimeout ?? undefined);
        if (!link.machine.booted && connection.cloudInit !== false) {
          await awaitCloudInit(link, connection, context);
          link.machine.booted = true;
        }
        return await execute(link, connection, program, context);
      } catch (error) {
        if (error instanceof Crowded) {
          context.progress(`waiting for ${nameOf(connection)} to allow another session`);
          await sleep(100, undefined, { signal: context.signal });
          continue;
        }
        // A kept connection may have died unnoticed. Nothing ran, so it is safe to try a new one.
        if (!(error instanceof Disconnected) || error.started || ++tries === 3) throw error;
        await link.drop();
      }
    }
  }

  /** Like `run`, but returns all of the output, and keeps it out of the log. */
  async ask(program: Program): Promise<Buffer> {
    const chunks: Buffer[] = [];
    await this.run({ ...program, read: (chunk) => void chunks.push(chunk) });
    return Buffer.concat(chunks);
  }
}
