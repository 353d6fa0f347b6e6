import type { Writable } from "node:stream";
import { all, fields, flag, matching, optional, text } from "../arguments";
import { builtIn } from "../built-in";
import { send } from "../process";
import { type Connection, connection } from "./connection";
import { besideFile, chown, destination, type PlacementOptions, placementRules, stage } from "./destination";
import { remotely, remotePath } from "./remote";

export interface WriteOptions extends PlacementOptions {
  /** In octal, as text: "640". Defaults to "600" for content that is a Pulumi secret, else "644". */
  mode?: string;
}

interface Args {
  connection: Connection;
  path: string;
  content: string;
  /** Whether the content was a Pulumi secret. */
  secret: boolean;
  options?: WriteOptions;
}

export const write = builtIn<Args, { bytes: number }>("ssh.write", {
  rules: {
    connection,
    path: all(destination, matching("the path of a file, not of a folder", /[^/]$/)),
    content: text,
    secret: flag,
    options: optional(
      fields({}, { mode: matching('octal digits as text, such as "640"', /^0?[0-7]{3,4}$/), ...placementRules }),
    ),
  },
  fingerprint: ({ connection, path, content, options }) => ({
    host: connection.host,
    path,
    content,
    mode: options?.mode,
    owner: options?.owner,
    sudo: options?.sudo,
  }),
  async run({ connection, path, content, secret, options }, context) {
    if (secret && content.trim()) context.mask(content.trim());
    const bytes = Buffer.byteLength(content);
    const code = `set -e; dest=${remotePath(path)}${besideFile}${stage}
cat > "$stage/file"
[ $(wc -c < "$stage/file") -eq ${bytes} ] || { echo "The content was cut short." >&2; exit 1; }
${chown(options?.owner, '"$stage/file"')}
chmod ${options?.mode ?? (secret ? "600" : "644")} "$stage/file"
mv -f "$stage/file" "$dest"`;
    const feed = (input: Writable): Promise<boolean> => send(input, content);
    await remotely(connection, { what: `Writing ${path}`, code, feed, sudo: options?.sudo }, context);
    return { bytes };
  },
});
