import { ChangeoverError } from "../core/errors";
import type { RunRecord } from "./journal/history";

/** `id` is a run's ID or the end of it, or "last". */
export function runNamed(runs: RunRecord[], id: string): RunRecord {
  const run = id === "last" ? runs[0] : runs.find((each) => each.id.endsWith(id));
  if (run) return run;
  throw new ChangeoverError(runs.length > 0 ? `The history has no run "${id}".` : "The stack has no runs yet.", {
    code: "not-found",
    fix: runs.length > 0 ? "`changeover history` lists them." : "Start with `changeover up`.",
  });
}
