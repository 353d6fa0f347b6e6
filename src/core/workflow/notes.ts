// What a workflow writes in the journal, and what follows from it. Part of the stored format.
import type { Json } from "../data";
import type { Failure } from "../pass";

export const callTypes = [
  "step",
  "check",
  "outputs",
  "plan",
  "apply",
  "approve",
  "commit",
  "onAbort",
  "always",
] as const;

export type CallType = (typeof callTypes)[number];

export type Values = Record<string, Json>;

/** One use of `wf`. A replay compares only the type and the name. */
export interface Call {
  type: CallType;
  name: string;
  once?: boolean | undefined;
  question?: string | undefined;
}

/** It failed if it has `failures`. */
export interface Settlement {
  result?: Json | undefined;
  failures?: Failure[] | undefined;
}

export interface Began {
  note: "began";
  id: string;
  name: string;
  args: Values;
  /** The stack's params at that moment. */
  params: Values;
  at: number;
  by: string;
}

export type Called = { note: "called"; call: number } & Call;

/** A part has ended: the workflow's function is the first part, and each handler is another. */
export interface Closed {
  note: "closed";
  /** Present if the workflow is being undone. Empty if a person asked for that. */
  failures?: Failure[] | undefined;
}

export type Note =
  | Began
  | Called
  /** An apply or a `once` step may have had its effect. */
  | { note: "started"; call: number }
  | ({ note: "settled"; call: number } & Settlement)
  | Closed
  /** A part failed, and cannot be undone. The failed calls in `retry` are made again. */
  | { note: "halted"; failures: Failure[]; retry: number[] }
  /** The call followed from a failure that was tried again, and the code no longer comes to it. */
  | { note: "dropped"; call: number }
  | { note: "ended" };

/** An `optional` call was made after a failure that has since been taken back. */
export type Line = (Called & { optional?: boolean; dropped?: boolean }) | Exclude<Note, Called>;

/** The notes as a replay must follow them: without the failures that are to be tried again. */
export function scriptOf(notes: Note[]): Line[] {
  let script: Line[] = [];
  for (const note of notes) {
    if (note.note === "halted") script = note.retry.reduce(reopened, script);
    else if (note.note !== "dropped") script.push(note);
    else
      script = script.map((line) =>
        line.note === "called" && line.call === note.call ? { ...line, dropped: true } : line,
      );
  }
  return script;
}

function reopened(script: Line[], call: number): Line[] {
  const at = script.findIndex((line) => line.note === "settled" && line.call === call);
  const failed = script[at];
  if (failed?.note !== "settled") return script;
  // A step that failed by itself is known not to have passed. Of one that timed out, nothing is known.
  const isKnown = calledIn(script, call)?.once && !failed.failures?.some(({ timedOut }) => timedOut);
  return script.flatMap((line, index) => {
    if (index === at || (isKnown && line.note === "started" && line.call === call)) return [];
    return index > at && line.note === "called" ? { ...line, optional: true } : line;
  });
}

function calledIn(lines: Line[], call: number): Called | undefined {
  return lines.find((line): line is Called => line.note === "called" && line.call === call);
}

export function isInstant({ type }: Call): boolean {
  return type === "commit" || type === "onAbort" || type === "always";
}

/** `step "load data"` */
export function describeCall({ type, name }: Call): string {
  return name === "" ? type : `${type} "${name}"`;
}

/** Where a workflow stands. */
export interface Standing {
  began: Began;
  ended: boolean;
  committed: boolean;
  /** How the workflow's own function ended. */
  closed: Closed | undefined;
  /** Why it stopped, if nothing has been done since. */
  halted: Failure[] | undefined;
  /** The calls that have a result, oldest first. */
  finished: (Called & Settlement)[];
  /** The calls of the current part that have none. */
  open: Called[];
  /** The first of those that only a person can settle. */
  asking: Called | undefined;
}

/** `notes` are those of one workflow. */
export function standingOf(notes: Note[]): Standing | undefined {
  const [began] = notes;
  if (began?.note !== "began") return undefined;
  const script = scriptOf(notes);
  const last = notes.at(-1);
  const noted = new Set(script.flatMap((line) => ("call" in line ? `${line.note} ${line.call}` : [])));
  const has = (kind: "started" | "settled", call: number): boolean => noted.has(`${kind} ${call}`);
  const calls = new Map(script.flatMap((line) => (line.note === "called" ? [[line.call, line] as const] : [])));
  const open = script
    .slice(script.findLastIndex(({ note }) => note === "closed") + 1)
    .flatMap((line) =>
      line.note === "called" && !line.dropped && !isInstant(line) && !has("settled", line.call) ? line : [],
    );
  const closedAt = script.findIndex(({ note }) => note === "closed");
  return {
    began,
    ended: last?.note === "ended",
    committed: script
      .slice(0, closedAt === -1 ? undefined : closedAt)
      .some((line) => line.note === "called" && line.type === "commit"),
    closed: script[closedAt] as Closed | undefined,
    halted: last?.note === "halted" ? last.failures : undefined,
    finished: script.flatMap((line) => {
      const called = line.note === "settled" && calls.get(line.call);
      return called ? { ...line, ...called } : [];
    }),
    open,
    asking: open.find(({ type, once, call }) => type === "approve" || (once && has("started", call))),
  };
}
