import { setTimeout as sleep } from "node:timers/promises";
import { formatDuration, parseDuration } from "../../core/duration";
import { fields, optional } from "../arguments";
import { builtIn } from "../built-in";
import { launcher, scriptText, unixText } from "../script";
import { type Connection, connection, nameOf } from "./connection";
import { Disconnected } from "./remote";
import { onServer, type Server } from "./server";

export interface RebootOptions {
  /** The script that restarts the server, run as root. Defaults to "reboot". */
  command?: string;
}

// A container shares its host's boot_id, so the start time of its first process counts too.
const bootIdentity = `cat /proc/sys/kernel/random/boot_id 2>/dev/null || sysctl -n kern.boottime || exit
sed 's/.*) //' /proc/1/stat 2>/dev/null | cut -d' ' -f20`;

export const reboot = builtIn<{ connection: Connection; options?: RebootOptions }, void>("ssh.reboot", {
  rules: { connection, options: optional(fields({}, { command: scriptText })) },
  fingerprint: ({ connection, options }) => ({
    host: connection.host,
    command: options?.command && unixText(options.command),
  }),
  run: ({ connection, options }, context) =>
    onServer(connection, context, (server) => restart(server, options?.command ?? "reboot")),
});

async function restart(server: Server, command: string): Promise<void> {
  const { link, connection, context } = server;
  const name = nameOf(connection);
  const identify = async (): Promise<string> =>
    String(await server.ask({ what: "Reading the boot ID", code: bootIdentity }));
  const before = await identify();
  const began = Date.now();
  const code = `PATH=$PATH:/usr/sbin:/sbin; ${launcher(command)}`;
  // With an input, the command is not stopped when the connection drops.
  const program = { what: "The reboot command", code, sudo: true, feed: async () => {} };
  await server.run(program).catch((error) => {
    if (!(error instanceof Disconnected || /code (129|137|143)\b/.test(error.message))) throw error;
  });
  const limit = parseDuration(connection.connectTimeout ?? "3m", "connectTimeout");
  for (let pause = 200; Date.now() - began < limit; pause = Math.min(pause * 2, 3000)) {
    context.progress(`waiting for ${name} to restart`);
    await link.drop();
    await sleep(pause, undefined, { signal: context.signal });
    const now = await identify().catch((error) => {
      if (error instanceof Disconnected) return before;
      throw error;
    });
    if (now !== before) return context.log(`${name} was back after ${formatDuration(Date.now() - began)}.\n`);
  }
  throw new Error(`${name} had not restarted ${formatDuration(limit)} after the reboot command. Check the command.`);
}
