// The action that puts exactly the content that `watch.url` saw on a server, or on this machine.
import { createReadStream } from "node:fs";
import { chmod, copyFile, mkdir, rename, rm, stat } from "node:fs/promises";
import { dirname } from "node:path";
import type { Writable } from "node:stream";
import { ChangeoverError } from "../../core/errors";
import type { BuiltInContext } from "../../steps/action";
import { all, fields, matching } from "../arguments";
import { builtIn } from "../built-in";
import { send } from "../process";
import { headerMap, webAddress } from "../request";
import { type Connection, connection } from "../ssh/connection";
import {
  attributesFor,
  besideFile,
  destination,
  type PlacementOptions,
  placementRules,
  stage,
} from "../ssh/destination";
import { remotePath } from "../ssh/remote";
import { onServer } from "../ssh/server";
import { contentWith } from "./content";

export interface DownloadOptions extends PlacementOptions {
  /** Where the file goes: on `host`, or else on this machine. */
  path: string;
  host?: Connection;
  /** Sent with the request. */
  headers?: Record<string, string>;
  /** In octal, as text: "755". A new file gets "644" by default. */
  mode?: string;
}

interface Args {
  url: string;
  sha256: string;
  options: DownloadOptions;
}

async function placeHere(file: string, { path, mode = "644" }: DownloadOptions): Promise<void> {
  const part = `${path}.${process.pid}-${performance.now()}.part`;
  await mkdir(dirname(path), { recursive: true });
  try {
    await copyFile(file, part);
    await chmod(part, mode);
    await rename(part, path);
  } finally {
    await rm(part, { force: true });
  }
}

function placeOn(
  host: Connection,
  file: string,
  bytes: number,
  options: DownloadOptions,
  context: BuiltInContext,
): Promise<void> {
  const dest = remotePath(options.path);
  const feed = async (input: Writable): Promise<void> => {
    for await (const chunk of createReadStream(file)) if (!(await send(input, chunk))) return;
  };
  return onServer(host, context, async (server) => {
    const code = `set -e; dest=${dest}${besideFile}${stage}
cat > "$stage/file"
[ $(wc -c < "$stage/file") -eq ${bytes} ] || { echo "The content was cut short." >&2; exit 1; }
${await attributesFor(server, { dest, file: '"$stage/file"' }, { mode: 0o644, isPrivate: false }, options)}
mv -f "$stage/file" "$dest"`;
    await server.run({ what: `Writing ${options.path}`, code, feed, sudo: options.sudo });
  });
}

export const download = builtIn<Args, { bytes: number }>("watch.download", {
  rules: {
    url: webAddress,
    sha256: matching("64 hexadecimal digits, as watch.url gives them", /^[\da-f]{64}$/i),
    options: fields(
      { path: all(destination, matching("the path of a file, not of a folder", /[^/]$/)) },
      {
        host: connection,
        headers: headerMap,
        mode: matching('octal digits as text, such as "755"', /^0?[0-7]{3,4}$/),
        ...placementRules,
      },
    ),
  },
  checkTogether({ options }) {
    if (options?.path && !options.host && (options.owner || options.sudo))
      throw new ChangeoverError("watch.download has owner or sudo, and no host.", {
        fix: "Give host, or leave them out: on this machine the file is yours.",
      });
  },
  // The digest says what the content is. The URL is only where it comes from, and may hold a token that changes.
  fingerprint: ({ sha256, options: { host, path, mode, owner, sudo } }) => ({
    host: host?.host,
    sha256,
    path,
    mode,
    owner,
    sudo,
  }),
  async run({ url, sha256, options }, context) {
    const file = await contentWith(sha256.toLowerCase(), url, options.headers ?? {}, context);
    const { size: bytes } = await stat(file);
    await (options.host ? placeOn(options.host, file, bytes, options, context) : placeHere(file, options));
    return { bytes };
  },
});
