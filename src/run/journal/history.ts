// The journal's entries, and the history that they tell. Part of the stored format.
import * as z from "zod/mini";
import { ChangeoverError } from "../../core/errors";
import type { Origin, Source } from "../../core/origin";
import type { Ledger } from "../../core/records";
import type { Note } from "../../core/workflow/notes";
import { readJournal } from "../../pulumi/journal";
import { fateOf, type Owner } from "../../pulumi/owner";
import type { Stack } from "../../pulumi/stack";
import type { Event, Result, Status, UnitChange } from "../events";
import type { HostKeyEntry } from "../host-keys";

export interface Started {
  kind: "started";
  run: string;
  at: number;
  command: string;
  message?: string | undefined;
  owner: Owner;
  origin?: Origin | undefined;
  /** How long its claim lasts without a renewal, and the mark of its Pulumi processes. Format 1 has neither. */
  claimTime?: number | undefined;
  mark?: string | undefined;
}

export interface StepRecord {
  subject: string;
  phase: string;
  step: string;
  status: "passed" | "failed";
  milliseconds?: number | undefined;
  /** Why it failed. */
  text?: string | undefined;
  /** The end of its output. */
  output?: string | undefined;
  /** All of its output, on the machine that ran it. */
  logFile?: string | undefined;
}

export type Entry =
  | Started
  /** `replacing`: the generations that `replace` named, so that the next run finishes the job after a kill. */
  | { kind: "planned"; run: string; units: UnitChange[]; resources: number; replacing: string[] }
  | { kind: "renewed"; run: string; at: number }
  | { kind: "pass"; run: string; purpose: string }
  | ({ kind: "step"; run: string } & StepRecord)
  | { kind: "ended"; run: string; at: number; outcome: RunRecord["outcome"]; errors: string[] }
  /** Outlives its run until the workflow ends. `secrets` are those that the note holds. */
  | { kind: "workflow"; note: Note; secrets?: string[] }
  /** Outlives the stack's own ledger, so that a number is not used again after `destroy`. */
  | { kind: "counters"; slots: Ledger["slots"] }
  | HostKeyEntry;

export interface RunRecord {
  id: string;
  command: string;
  by: string;
  /** The checkout that it was run from. */
  source?: Source | undefined;
  message?: string | undefined;
  startedAt: string;
  milliseconds?: number | undefined;
  /** `refused`: it ended with an error before it changed anything. `killed`: it never recorded an end. */
  outcome: Result["outcome"] | "refused" | "killed" | "running";
  units: UnitChange[];
  /** How many plain resources the plan changed. */
  resources: number;
  steps: StepRecord[];
  errors: string[];
}

const keptRuns = 20;
export const keptSteps = 100;

const entrySchema = z.looseObject({ kind: z.string() });
const ofRun = { run: z.string() };

/** What this version relies on in each kind of entry. Other kinds and fields are kept as they are. */
const schemas = new Map<string, z.ZodMiniType>(
  Object.entries({
    started: z.object({
      ...ofRun,
      at: z.number(),
      command: z.string(),
      owner: z.object({ host: z.string(), pid: z.int().check(z.positive()) }),
      origin: z.optional(z.object({ by: z.string(), source: z.optional(z.object({ commit: z.string() })) })),
      claimTime: z.optional(z.number().check(z.positive())),
      mark: z.optional(z.string().check(z.regex(/^[0-9a-f]{16}$/))),
    }),
    renewed: z.object({ ...ofRun, at: z.number() }),
    planned: z.object({
      ...ofRun,
      units: z.array(z.object({ why: z.array(z.string()) })),
      replacing: z.array(z.string()),
    }),
    ended: z.object({ ...ofRun, at: z.number(), outcome: z.string(), errors: z.array(z.string()) }),
    hostKey: z.object({ name: z.string(), keys: z.string(), machines: z.string() }),
    counters: z.object({ slots: z.record(z.string(), z.object({ last: z.int() })) }),
  }),
);

function isEntry(raw: unknown): boolean {
  const { data } = entrySchema.safeParse(raw);
  return data !== undefined && (schemas.get(data.kind)?.safeParse(raw).success ?? true);
}

export function entriesFrom(raw: unknown[]): Entry[] {
  if (raw.every(isEntry)) return raw as Entry[];
  throw new ChangeoverError("The stack's journal is damaged. Nothing was changed.", {
    fix: "Remove the stack whose name ends in .changeover with `pulumi stack rm --force`. That loses only the history, the pinned host keys and any unfinished workflow.",
    exitCode: 4,
  });
}

/** Reads the journal without a lock. */
export async function readEntries(stack: Stack): Promise<Entry[]> {
  return entriesFrom((await readJournal(stack)).entries);
}

export function ofKind<Kind extends Entry["kind"]>(entries: Entry[], kind: Kind): (Entry & { kind: Kind })[] {
  return entries.filter((entry): entry is Entry & { kind: Kind } => entry.kind === kind);
}

/** The last run, if it has not recorded its end. */
export function unfinishedIn(entries: Entry[]): Started | undefined {
  const last = ofKind(entries, "started").at(-1);
  return last && !ofKind(entries, "ended").some(({ run }) => run === last.run) ? last : undefined;
}

export function holderOf({ command, owner, at }: Started): Status["unfinished"] {
  return { command, by: `${owner.user}@${owner.host}`, since: new Date(at).toISOString(), owner: fateOf(owner) };
}

/** The entries of the workflow that has not ended, if there is one. */
export function openWorkflowIn(entries: Entry[]): (Entry & { kind: "workflow" })[] {
  const all = ofKind(entries, "workflow");
  return all.slice(all.findLastIndex(({ note }) => note?.note === "ended") + 1);
}

export function countersIn(entries: Entry[]): Ledger["slots"] {
  return ofKind(entries, "counters").at(-1)?.slots ?? {};
}

export function entryFor(run: string, event: Event): Entry | undefined {
  if (event.type !== "step" || event.status === "started" || event.status === "progress") return undefined;
  const { subject, phase, step, status, milliseconds, text, logFile } = event;
  return {
    kind: "step",
    run,
    subject,
    phase,
    step,
    status,
    milliseconds,
    text,
    logFile,
    output: event.output?.slice(status === "failed" ? -4000 : -1000),
  };
}

/** Newest first. */
export function runsIn(entries: Entry[]): RunRecord[] {
  const unfinished = unfinishedIn(entries);
  return ofKind(entries, "started")
    .reverse()
    .map((started) => {
      const own = entries.filter((entry) => "run" in entry && entry.run === started.run);
      const [ended] = ofKind(own, "ended");
      const plans = ofKind(own, "planned");
      return {
        id: started.run,
        command: started.command,
        by: started.origin?.by ?? `${started.owner.user}@${started.owner.host}`,
        source: started.origin?.source,
        message: started.message,
        startedAt: new Date(started.at).toISOString(),
        milliseconds: ended && ended.at - started.at,
        outcome: ended?.outcome ?? (started === unfinished && fateOf(started.owner) !== "dead" ? "running" : "killed"),
        units: plans.flatMap(({ units }) => units),
        resources: plans.reduce((sum, { resources }) => sum + resources, 0),
        steps: ofKind(own, "step").map(({ kind: _, run: __, ...step }) => step),
        errors: ended?.errors ?? [],
      };
    });
}

/** What stays when a run ends: the last run, the last few that did something, and what belongs to no run. */
export function folded(entries: Entry[]): Entry[] {
  const eventful = ({ outcome, units, resources, steps }: RunRecord): boolean =>
    outcome !== "declined" &&
    (outcome !== "done" || units.length + resources > 0 || steps.some(({ phase }) => phase === "step"));
  // An unattended run may be refused each hour for weeks, and would push out all else.
  const repeats = (run: RunRecord, later: RunRecord | undefined): boolean =>
    run.outcome === "refused" && later?.outcome === "refused" && String(run.errors) === String(later.errors);
  const kept = runsIn(entries)
    .filter(
      (run, index, all) => index === 0 || (eventful(run) && !all.slice(0, index).some((later) => repeats(run, later))),
    )
    .slice(0, keptRuns);
  const room = new Map(kept.map(({ id }) => [id, keptSteps]));
  const counters = ofKind(entries, "counters").at(-1);
  const workflow = new Set(openWorkflowIn(entries));
  const hostKeys = new Map(ofKind(entries, "hostKey").map((entry) => [entry.name, entry]));
  const renewals = new Map(ofKind(entries, "renewed").map((entry) => [entry.run, entry]));
  return entries.filter((entry) => {
    if (entry.kind === "workflow") return workflow.has(entry);
    if (entry.kind === "counters") return entry === counters;
    if (entry.kind === "hostKey") return entry === hostKeys.get(entry.name);
    if (!("run" in entry)) return true;
    const left = room.get(entry.run);
    if (left === undefined || entry.kind === "pass") return false;
    if (entry.kind === "renewed") return entry === renewals.get(entry.run);
    if (entry.kind !== "step" || entry.status === "failed") return true;
    room.set(entry.run, left - 1);
    return left > 0;
  });
}
