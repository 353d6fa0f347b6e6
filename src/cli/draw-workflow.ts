import type { WorkflowStatus } from "../run";
import { ago, type Colors, indent, printable } from "./draw";

const shown = 10;

/** "seed is waiting" */
export function describeWorkflow({ name, state, undoing, committed }: WorkflowStatus): string {
  const doing = { running: "is running", waiting: "is waiting", failed: "has failed", interrupted: "was interrupted" };
  const when = undoing ? ", and is not wholly undone" : committed ? ", past its point of no return" : "";
  return `${printable(name)} ${doing[state]}${when}`;
}

export function drawWorkflow(workflow: WorkflowStatus | undefined, { bold, dim, green, red }: Colors): string[] {
  if (!workflow) return [];
  const { name, args, by, since, finished, current, question } = workflow;
  const given = Object.entries(args).map(([key, value]) => ` ${key}=${JSON.stringify(value)}`);
  return [
    `Workflow ${printable(name + given.join(""))} ${dim(`(started by ${by}, ${ago(since)})`)}`,
    ...(finished.length > shown ? [dim(`  ${finished.length - shown} earlier`)] : []),
    ...finished.slice(-shown).map(({ call, passed }) => `  ${passed ? green("✓") : red("✗")} ${printable(call)}`),
    ...current.map((call) => `  · ${printable(call)}`),
    ...(question ? indent(printable(question.text), "    ").map(bold) : []),
  ];
}
