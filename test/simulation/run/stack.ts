// The real `up`, `rollback` and `destroy`, on the simulated Pulumi. `../bundled.ts` puts this folder's stand-ins under them.

import { ChangeoverError, Interrupted } from "../../../src/core/errors";
import { Checkpoint } from "../../../src/core/stack/checkpoint";
import { readStack } from "../../../src/format/stack";
import { discard, promote, retry } from "../../../src/run/commands/candidates";
import { destroy } from "../../../src/run/commands/destroy";
import { rollback } from "../../../src/run/commands/rollback";
import { up } from "../../../src/run/commands/up";
import type { Entry } from "../../../src/run/journal/history";
import { statusOf } from "../../../src/run/status";
import type { Cloud } from "../model/cloud";
import type { Deployer, Exit, Invocation } from "../model/player";
import { Backend } from "../pulumi/backend";
import { Session } from "./session";

declare const simulatedClock: { now: number };

export class SimulatedStack implements Deployer {
  private readonly backend: Backend;
  private readonly journal: Entry[] = [];

  constructor(private readonly cloud: Cloud) {
    this.backend = new Backend(cloud);
  }

  async run(invocation: Invocation): Promise<Exit> {
    const { verb, as, unit = "" } = invocation.command;
    const session = new Session(this.backend, this.journal, invocation);
    const context = session as never;
    simulatedClock.now = 1_000_000 + invocation.now;
    const commands = {
      up: () => up(context, (_, request) => ({ ...request, suspects: invocation.suspects })),
      rollback: () => rollback(context, [unit]),
      destroy: () => destroy(context, false),
      retry: () => retry(context, [unit]),
      promote: () => promote(context, []),
      discard: () => discard(context, []),
    };
    const running = commands[as ?? verb]();
    const result = await running.catch((error: Error) => error);
    if (session.broke) throw session.broke;
    if (this.cloud.luck.isKilled) return { outcome: "killed" };
    if (!(result instanceof Error)) return result;
    if (!ChangeoverError.is(result)) throw result;
    return {
      outcome: "error",
      exitCode: result instanceof Interrupted ? 1 : result.exitCode,
      message: result.message,
      fix: result.fix,
    };
  }

  async status() {
    return statusOf("dev", readStack(new Checkpoint(this.backend.resources, this.backend.pending)));
  }
}
