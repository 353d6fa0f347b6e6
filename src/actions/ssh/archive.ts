import type { Entry } from "../../steps/files";
import { PlannedFile } from "../planned-file";

const block = 512;
const chunkSize = 1024 * 1024;
// Room for any entry's headers: a name and a link target of PATH_MAX each.
const headerRoom = 16 * 1024;
const kinds = {
  file: { flag: "0", mode: "0000644" },
  executable: { flag: "0", mode: "0000755" },
  link: { flag: "2", mode: "0000777" },
  folder: { flag: "5", mode: "0000755" },
};

/**
 * A tar stream, in GNU's dialect, with the entries under `files/` and then an empty file `complete`, which is there
 * only if every file was as planned. All chunks share one buffer: send each before taking the next.
 * Small files are read straight into it, many to a chunk, with no stream or copy for each.
 */
export function* archive(entries: readonly Entry[]): Generator<{ data: Buffer; sent: number }> {
  const buffer = Buffer.allocUnsafe(chunkSize + headerRoom);
  const body = buffer.subarray(0, chunkSize);
  let used = header(buffer, 0, "files", kinds.folder);
  let sent = 0;
  function take(): { data: Buffer; sent: number } {
    const data = buffer.subarray(0, used);
    used = 0;
    return { data, sent };
  }
  for (const entry of entries) {
    if (used >= chunkSize) yield take();
    const target = entry.type === "link" ? entry.content : "";
    used = header(buffer, used, `files/${entry.name}`, kinds[entry.type], entry.size, target);
    if (entry.size === 0) continue;
    const file = new PlannedFile(entry);
    try {
      while (file.left > 0) {
        if (used >= chunkSize) yield take();
        const count = file.read(body, used);
        used += count;
        sent += count;
      }
      file.verify();
    } finally {
      file.close();
    }
    used = zeros(buffer, used, padding(entry.size));
  }
  used = zeros(buffer, header(buffer, used, "complete", kinds.file), 2 * block);
  yield take();
}

/** Writes an entry's headers at `start`, and returns where they end. */
function header(
  buffer: Buffer,
  start: number,
  name: string,
  kind: { flag: string; mode: string },
  size = 0,
  target = "",
): number {
  const at = longText(buffer, longText(buffer, start, "K", target), "L", name);
  zeros(buffer, at, block);
  buffer.write(name, at, 100);
  buffer.write(`${kind.mode}\x000000000\x000000000\0`, at + 100, "latin1");
  if (size < 8 ** 11) {
    buffer.write(size.toString(8).padStart(11, "0"), at + 124, "latin1");
  } else {
    buffer[at + 124] = 0x80;
    buffer.writeBigUInt64BE(BigInt(size), at + 128);
  }
  buffer.write(`00000000000\0        ${kind.flag}`, at + 136, "latin1");
  if (target) buffer.write(target, at + 157, 100);
  buffer.write("ustar  ", at + 257, "latin1");
  let sum = 0;
  for (let index = at; index < at + 265; index++) sum += buffer[index] ?? 0;
  buffer.write(`${sum.toString(8).padStart(6, "0")}\0`, at + 148, "latin1");
  return at + block;
}

/** Text that is too long for its field goes in an entry of its own, ahead of the header. */
function longText(buffer: Buffer, start: number, flag: string, text: string): number {
  const size = Buffer.byteLength(text) + 1;
  if (size <= 100) return start;
  const at = header(buffer, start, "././@LongLink", { flag, mode: kinds.file.mode }, size);
  return zeros(buffer, at + buffer.write(text, at), 1 + padding(size));
}

function padding(size: number): number {
  return (block - (size % block)) % block;
}

function zeros(buffer: Buffer, at: number, count: number): number {
  buffer.fill(0, at, at + count);
  return at + count;
}
