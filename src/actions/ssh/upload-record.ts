// What an upload put on a server is noted there, in the login's home, so that the next one can take it away again.
// On the server the note outlives a failed update, and serves workflows too.
import { createHash } from "node:crypto";
import { posix } from "node:path";
import * as pulumi from "@pulumi/pulumi";
import type { BuiltInContext } from "../../steps/action";
import { send } from "../process";
import type { Server } from "./server";

/** By name: the signature of each file and link, and `folderMark` for each folder that the upload made. */
export type Uploaded = Map<string, string>;

export const folderMark = "folder";

const place = "~/.local/state/changeover/uploads";

/** The tries that have made an upload already. */
const uploading = new WeakSet<BuiltInContext>();

export class UploadRecord {
  private readonly file: string;
  /** The record of the folder that this step uploaded last time, if that had another name. */
  private readonly former: string;

  /** Several folders and several stacks may share one destination, so each has a record of its own. */
  constructor(
    private readonly server: Server,
    source: string,
    path: string,
  ) {
    const { context } = server;
    const fileOf = (from: string): string => {
      const key = JSON.stringify([pulumi.getProject(), pulumi.getStack(), from, posix.normalize(path)]);
      return `${place}/${createHash("sha256").update(key).digest("hex").slice(0, 32)}`;
    };
    this.file = fileOf(source);
    const slot = `ssh.upload ${context.idempotencyKey}`;
    const isFirst = !uploading.has(context);
    this.former = fileOf((isFirst && context.memory.get(slot)) || source);
    if (isFirst) context.memory.set(slot, source);
    uploading.add(context);
  }

  async read(): Promise<Uploaded> {
    const files = [...new Set([this.former, this.file])].join(" ");
    const text = await this.server.ask({ what: "The upload", code: `cat ${files} 2>/dev/null || :`, isPlain: true });
    const lines = text.toString().split("\n");
    return new Map(lines.filter(Boolean).flatMap((line) => JSON.parse(line)));
  }

  async write(uploaded: Uploaded): Promise<void> {
    const text = `${JSON.stringify([...uploaded])}\n`;
    const code = `umask 077
mkdir -p ${place} 2>/dev/null && [ -w ${place} ] || {
  cat >/dev/null; echo "$(id -un) has no home to note this upload in, so a later one will not remove its files."; exit
}
set -e; new=$(mktemp ${this.file}.XXXXXX); trap 'rm -f "$new"' EXIT
cat >"$new"; [ $(wc -c <"$new") -eq ${Buffer.byteLength(text)} ]
mv -f "$new" ${this.file}
${this.former === this.file ? "" : `rm -f ${this.former}`}`;
    await this.server.run({ what: "Noting the upload", code, feed: (input) => send(input, text), isPlain: true });
  }
}
