import type { Pack } from "tar-stream";
import { deferred } from "../../core/deferred";
import type { Entry, Permissions } from "../../steps/files";
import { plannedBytes } from "../planned-file";

export interface Contents {
  entries: readonly Entry[];
  permissions: Map<string, Permissions>;
  /** More files, by name, to put beside the folder `files`. */
  extras: Record<string, Buffer>;
}

const types = { file: "file", executable: "file", link: "symlink", folder: "directory" } as const;

/** A tar stream of the entries under `files/`, and then a file `complete`, which is there only if all were as planned. */
export async function archive(contents: Contents): Promise<AsyncIterable<Buffer>> {
  const tar = (await import("tar-stream")).pack();
  fill(tar, contents).catch((error) => tar.destroy(error));
  return tar as AsyncIterable<Buffer>;
}

async function fill(tar: Pack, { entries, permissions, extras }: Contents): Promise<void> {
  await add(tar, { name: "files", type: "directory" }, []);
  for (const entry of entries) {
    const { name, type, size, content } = entry;
    const header = { name: `files/${name}`, type: types[type], size, mode: permissions.get(name)?.mode };
    await add(tar, type === "link" ? { ...header, linkname: content } : header, size > 0 ? plannedBytes(entry) : []);
  }
  for (const [name, data] of Object.entries(extras)) await add(tar, { name, size: data.length }, [data]);
  await add(tar, { name: "complete" }, []);
  tar.finalize();
}

async function add(tar: Pack, header: Parameters<Pack["entry"]>[0], chunks: Iterable<Buffer>): Promise<void> {
  const { promise: added, resolve, reject } = deferred();
  added.catch(() => {});
  const settle = (error?: Error | null): void => (error ? reject(error) : resolve());
  const sink = tar.entry(header, settle).on("error", settle);
  for (const chunk of chunks)
    if (!sink.write(chunk)) await Promise.race([added, new Promise((drained) => sink.once("drain", () => drained(0)))]);
  sink.end(undefined);
  await added;
}
