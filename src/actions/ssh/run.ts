import { fields, filled, flag, optional } from "../arguments";
import { builtIn } from "../built-in";
import { type Environment, environment, launcher, scriptText, unixText } from "../script";
import type { CommandResult } from "../tail";
import { type Connection, connection, type SudoOption, sudo } from "./connection";
import { remotePath } from "./remote";
import { onServer } from "./server";

export interface SshRunOptions extends SudoOption {
  /** Variables for the script. They pass through sudo, and need no AcceptEnv on the server. */
  env?: Environment;
  /** Defaults to the login's home. */
  cwd?: string;
  /** Logs out afterwards, so that later steps see the user's new groups and limits. */
  reconnect?: boolean;
}

export const run = builtIn<{ connection: Connection; script: string; options?: SshRunOptions }, CommandResult>(
  "ssh.run",
  {
    rules: {
      connection,
      script: scriptText,
      options: optional(fields({}, { sudo, env: environment, cwd: filled, reconnect: flag })),
    },
    fingerprint: ({ connection, script, options }) => ({
      host: connection.host,
      script: unixText(script),
      env: options?.env,
      cwd: options?.cwd,
      sudo: options?.sudo,
    }),
    async run({ connection, script, options }, context) {
      const enter = options?.cwd ? `cd ${remotePath(options.cwd)} || exit\n` : "";
      const code = enter + launcher(script, options?.env ?? {});
      return onServer(connection, context, async (server) => {
        const stdout = await server.run({ what: "The script", code, sudo: options?.sudo });
        if (options?.reconnect) await server.link.drop();
        return stdout.result();
      });
    },
  },
);
