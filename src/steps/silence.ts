// A secret step's function may print with `console.log`, which goes to the program's own output and not to the step's log.
import { AsyncLocalStorage } from "node:async_hooks";

const silenced = new AsyncLocalStorage<true>();
let isInstalled = false;

/** Runs `code`, and drops what it, and all that follows from it, writes to standard output and standard error. */
export function silently<T>(code: () => T): T {
  for (const stream of isInstalled ? [] : [process.stdout, process.stderr]) {
    const write = stream.write.bind(stream) as (...args: unknown[]) => boolean;
    stream.write = (chunk: unknown, ...rest: unknown[]): boolean => write(silenced.getStore() ? "" : chunk, ...rest);
  }
  isInstalled = true;
  return silenced.run(true, code);
}
