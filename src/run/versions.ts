// Pins and skips, as library functions. They store which versions later runs take, and deploy nothing.
import type { VersionVerb } from "./commands/versions";
import type { Result } from "./events";
import type { PreviewOptions, StackOptions } from "./options";

export interface VersionOptions extends StackOptions, Pick<PreviewOptions, "configFile" | "waitForLock" | "signal"> {
  /** As `status` shows it. A value that is not text is written as JSON. */
  version?: string | undefined;
}

async function choose(verb: VersionVerb, name: string, options: VersionOptions): Promise<Result> {
  const [{ Context }, { chooseVersion }] = await Promise.all([
    import("./context.js"),
    import("./commands/versions.js"),
  ]);
  return Context.use(options, (context) => chooseVersion(context, verb, name, options.version));
}

/** Holds a watched value at a version, by default the deployed one. `name` is any part of its name that fits no other. */
export function pin(name: string, options: VersionOptions = {}): Promise<Result> {
  return choose("pin", name, options);
}

export function unpin(name: string, options: Omit<VersionOptions, "version"> = {}): Promise<Result> {
  return choose("unpin", name, options);
}

/** Passes over one version of a watched value, by default the one that upstream has now. */
export function skip(name: string, options: VersionOptions = {}): Promise<Result> {
  return choose("skip", name, options);
}

/** Takes a skipped version after all. Without `version`, none stays skipped. */
export function unskip(name: string, options: VersionOptions = {}): Promise<Result> {
  return choose("unskip", name, options);
}
