import type { Result, WorkflowStatus } from "../events";

/** The commands that move an unfinished workflow on. */
export function nextFor(stack: string, { state, question, committed, undoing }: WorkflowStatus): Result["next"] {
  const again = state === "failed" ? "tries the failed step again, once the cause is fixed" : "goes on from here";
  const onward = !question
    ? [["resume", again]]
    : question.kind === "approval"
      ? [["approve", "says yes, and goes on"]]
      : [
          ["resume --assume done", `if "${question.name}" took effect`],
          ["resume --assume not-done", "if it did not: it runs again"],
        ];
  const back = committed || undoing ? [] : [["abort", "undoes the workflow"]];
  return [...onward, ...back].map(([words, why = ""]) => ({ command: `changeover ${words} --stack ${stack}`, why }));
}
