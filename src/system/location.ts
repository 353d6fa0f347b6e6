import * as path from "node:path";
import { fileURLToPath } from "node:url";

const library = path.resolve(__dirname, "..") + path.sep;

/**
 * The first frame of a stack trace that is in the user's own code, as "index.ts:12". The program's folder comes
 * first, since a linked package is outside node_modules too.
 */
export function locationIn(stack: string | undefined): string | undefined {
  const places: string[] = [];
  for (const [, file = "", line] of (stack ?? "").matchAll(
    /^\s*(?:at (?:async )?(?:.*? \()?)?((?:file:\/\/|\/|[A-Z]:\\).*?):(\d+)(?::\d+)?(?:\)|: ERROR.*)?$/gm,
  )) {
    const absolute = file.startsWith("file:") ? fileURLToPath(file.replace(/\?.*/, "")) : file;
    if (absolute.startsWith(library) || absolute.includes(`${path.sep}node_modules${path.sep}`)) continue;
    places.push(`${path.relative(".", absolute)}:${line}`);
  }
  return places.find((place) => !place.startsWith(`..${path.sep}`)) ?? places[0];
}

/** Remembers the caller. Reading a stack trace is slow, so that waits until someone asks. */
export function here(): () => string | undefined {
  const limit = Error.stackTraceLimit;
  Error.stackTraceLimit = 40;
  const trace = new Error();
  Error.stackTraceLimit = limit;
  return () => locationIn(trace.stack);
}
