// A file backend replaces a checkpoint whole, but rewrites the `.attrs` file beside it in place. While that file is empty, which
// after a kill is for good, Pulumi cannot open the stack. Pulumi needs nothing from it, and does without one that is missing.
import { readdirSync, statSync, unlinkSync } from "node:fs";
import * as path from "node:path";
import { PulumiError } from "./errors";

function namesUnder(folder: string): string[] {
  try {
    return readdirSync(folder, { recursive: true, encoding: "utf8" });
  } catch {
    // There is no stack yet, or Pulumi will say why it cannot be read.
    return [];
  }
}

/** Safe while another process writes: at worst, its attributes are lost. */
export function removeEmptyAttributes(stateFolder: string): void {
  const stacks = path.join(stateFolder, "stacks");
  for (const name of namesUnder(stacks).filter((each) => each.endsWith(".attrs"))) {
    const file = path.join(stacks, name);
    try {
      if (statSync(file).size === 0) unlinkSync(file);
    } catch {
      // Another process was first, or this one may only read.
    }
  }
}

/** A checkpoint that is itself cut short gets another message. */
export function metEmptyAttributes(error: unknown): boolean {
  return error instanceof PulumiError && /^error: (.*: )?EOF$/m.test(error.stderr);
}
