import type { Writable } from "node:stream";
import { holdsSecrets } from "../../steps/files";
import { all, fields, flag, matching, optional, text } from "../arguments";
import { builtIn } from "../built-in";
import { send } from "../process";
import { type Connection, connection } from "./connection";
import { attributesFor, besideFile, destination, type PlacementOptions, placementRules, stage } from "./destination";
import { remotePath } from "./remote";
import { onServer } from "./server";

export interface WriteOptions extends PlacementOptions {
  /** In octal, as text: "640". A file that is replaced keeps its own. A new one gets "644", or "600" if it is secret. */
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
    const dest = remotePath(path);
    const isPrivate = secret || holdsSecrets(path, () => content);
    const fresh = { mode: isPrivate ? 0o600 : 0o644, isPrivate };
    const feed = (input: Writable): Promise<boolean> => send(input, content);
    await onServer(connection, context, async (server) => {
      const code = `set -e; dest=${dest}${besideFile}${stage}
cat > "$stage/file"
[ $(wc -c < "$stage/file") -eq ${bytes} ] || { echo "The content was cut short." >&2; exit 1; }
${await attributesFor(server, { dest, file: '"$stage/file"' }, fresh, options ?? {})}
mv -f "$stage/file" "$dest"`;
      await server.run({ what: `Writing ${path}`, code, feed, sudo: options?.sudo });
    });
    return { bytes };
  },
});
