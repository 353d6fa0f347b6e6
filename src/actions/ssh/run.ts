import { fields, filled, flag, optional } from "../arguments";
import { builtIn } from "../built-in";
import { type Environment, environment, launcher, unixText } from "../script";
import type { CommandResult } from "../tail";
import { type Connection, connection, type SudoOption, sudo } from "./connection";
import { Link } from "./link";
import { remotely, remotePath } from "./remote";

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
      script: filled,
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
      const stdout = await remotely(connection, { what: "The script", code, sudo: options?.sudo }, context);
      if (options?.reconnect) await (await Link.to(connection, context)).drop();
      return stdout.result();
    },
  },
);
