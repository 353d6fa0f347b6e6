// The watcher's memory, in a file that a crash cannot leave half written.
import { mkdir, open, readFile, rename } from "node:fs/promises";
import * as path from "node:path";
import * as z from "zod/mini";
import { ChangeoverError, messageOf } from "../../core/errors";
import { emptyMemory, type Memory, memorySchema } from "../../core/watch/memory";
import { decode, encode } from "../../format/decode";
import { fateOf, type Owner, thisProcess } from "../../pulumi/owner";

const fileSchema = z.object({
  owner: z.optional(z.custom<Owner>((owner) => Number.isInteger(Object(owner).pid))),
  memory: memorySchema,
});

async function writeSynced(file: string, text?: string): Promise<void> {
  const handle = await open(file, text === undefined ? "r" : "w", 0o600);
  try {
    if (text !== undefined) await handle.writeFile(text);
    await handle.sync();
  } finally {
    await handle.close();
  }
}

async function load(file: string): Promise<z.infer<typeof fileSchema>> {
  try {
    return decode(fileSchema, await readFile(file, "utf8"), "in it");
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === "ENOENT") return { memory: emptyMemory() };
    throw new ChangeoverError(`The watcher's file ${file} cannot be read. ${messageOf(error)}`, {
      fix: "Use the changeover that wrote it, or delete it. That forgets waiting events, undelivered notifications, back-off and the count of rebuilds.",
    });
  }
}

export class Store {
  private owner: Owner | undefined = thisProcess();
  private writing: Promise<unknown> = Promise.resolve();
  private next: Promise<void> | undefined;

  private constructor(
    private readonly file: string,
    private current: Memory,
  ) {}

  static async open(file: string): Promise<Store> {
    const { owner, memory } = await load(file);
    if (owner && fateOf(owner) === "alive") {
      throw new ChangeoverError(`Another watcher (pid ${owner.pid}) is using ${file}.`, {
        fix: "Run one watcher for a stack.",
        exitCode: 3,
      });
    }
    const store = new Store(file, memory);
    await store.save(memory);
    return store;
  }

  get memory(): Memory {
    return this.current;
  }

  /** Takes effect at once, and resolves when it is on the disk. Saves that come during a write share the next one. */
  save(memory: Memory): Promise<void> {
    this.current = memory;
    this.next ??= this.writing.then(() => {
      this.next = undefined;
      return this.write();
    });
    this.writing = this.next.catch(() => {});
    return this.next;
  }

  close(): Promise<void> {
    this.owner = undefined;
    return this.save(this.current);
  }

  private async write(): Promise<void> {
    const { file, owner, current: memory } = this;
    try {
      await mkdir(path.dirname(file), { recursive: true });
      await writeSynced(`${file}.new`, encode({ owner, memory }));
      await rename(`${file}.new`, file);
      await writeSynced(path.dirname(file));
    } catch (error) {
      throw new ChangeoverError(`The watcher's file ${file} cannot be written. ${messageOf(error)}`, {
        fix: "Without it the watcher could lose events and exceed its cap. Make room, or name another with --state-file.",
        exitCode: 1,
      });
    }
  }
}
