// What the watcher keeps across restarts. A change here is a change of format.
import * as z from "zod/mini";
import { canonical } from "../data";
import type { Given } from "../workflow/args";

/** What a schedule or a webhook starts. */
export type Task =
  | { command: "up"; onlyTriggered?: boolean | undefined }
  | { command: "run"; workflow: string; args?: Given | undefined };

/** All the events that wait for one run of a task. */
export interface Job {
  task: Task;
  /** When the first and the last of them came. */
  first: number;
  last: number;
  /** Runs of it that have failed, or that the watcher did not outlive. */
  tries: number;
  /** Its workflow was cut short, and is to be resumed. */
  resumes?: boolean | undefined;
}

/** The runs in a row that one cause has had. */
export interface Attempts {
  cause: string;
  count: number;
  /** Those that built something and failed, and how many of these did so while the watcher saw trouble elsewhere. */
  builds: number;
  doubtful?: number | undefined;
  /** When the last one ended. */
  at: number;
  succeeded?: boolean | undefined;
  /** It left a candidate for a person to promote. */
  offered?: boolean | undefined;
  /** It needed a person, while these generations were live. */
  stuckOn?: string | undefined;
  /** How the last one ended, for people. */
  text?: string | undefined;
}

/** `failing`: something is wrong. The others say why the watcher does not act. */
export type ProblemKind = "failing" | "paused" | "given-up" | "waiting";

export interface Problem {
  kind: ProblemKind;
  text: string;
  since: number;
}

export interface Message {
  at: number;
  status: "ran" | "failed" | "problem" | "recovered";
  text: string;
}

export interface Memory {
  jobs: Job[];
  running?: Job | undefined;
  /** The newest deliveries, oldest first. */
  deliveries: string[];
  /** By lane. */
  attempts: Record<string, Attempts>;
  /** The runs of the last day that built something. */
  rebuilds: { at: number; heal: boolean; failed?: boolean | undefined }[];
  /** By schedule: when it is next due. */
  due: Record<string, number>;
  /** By the name of a watched value, or "program": a checksum of the version that was given up. */
  broken: Record<string, string>;
  /** By a key that stays the same while the problem lasts. */
  problems: Record<string, Problem>;
  /** The notifications that have not been delivered, oldest first. */
  outbox: Message[];
  /** The stamp of the stack as the watcher's last run left it, or true until a poll has seen that. */
  leftAs?: string | true | undefined;
}

const task = z.union([
  z.object({ command: z.literal("up"), onlyTriggered: z.optional(z.boolean()) }),
  z.object({
    command: z.literal("run"),
    workflow: z.string(),
    args: z.optional(z.record(z.string(), z.union([z.string(), z.number(), z.boolean()]))),
  }),
]);
const job = z.object({ task, first: z.number(), last: z.number(), tries: z.int(), resumes: z.optional(z.boolean()) });

export const taskSchema: z.ZodMiniType<Task> = task;

export const problemSchema: z.ZodMiniType<Problem> = z.object({
  kind: z.enum(["failing", "paused", "given-up", "waiting"]),
  text: z.string(),
  since: z.number(),
});

export const memorySchema: z.ZodMiniType<Memory> = z.object({
  jobs: z.array(job),
  running: z.optional(job),
  deliveries: z.array(z.string()),
  attempts: z.record(
    z.string(),
    z.object({
      cause: z.string(),
      count: z.int(),
      builds: z.int(),
      at: z.number(),
      succeeded: z.optional(z.boolean()),
      doubtful: z.optional(z.int()),
      offered: z.optional(z.boolean()),
      stuckOn: z.optional(z.string()),
      text: z.optional(z.string()),
    }),
  ),
  rebuilds: z.array(z.object({ at: z.number(), heal: z.boolean(), failed: z.optional(z.boolean()) })),
  due: z.record(z.string(), z.number()),
  // Format 1 has none of the rest.
  broken: z._default(z.record(z.string(), z.string()), {}),
  problems: z._default(z.record(z.string(), problemSchema), {}),
  outbox: z._default(
    z.array(z.object({ at: z.number(), status: z.enum(["ran", "failed", "problem", "recovered"]), text: z.string() })),
    [],
  ),
  leftAs: z.optional(z.union([z.string(), z.literal(true)])),
});

/** A delivery has two marks. */
export const keptDeliveries = 10_000;

export function emptyMemory(): Memory {
  return { jobs: [], deliveries: [], attempts: {}, rebuilds: [], due: {}, broken: {}, problems: {}, outbox: [] };
}

export function describeTask(task: Task): string {
  if (task.command === "run") return `run ${task.workflow}`;
  return task.onlyTriggered ? "up --only-triggered" : "up";
}

export function isSameJob(one: Job, other: Job): boolean {
  return canonical([one.task, one.resumes]) === canonical([other.task, other.resumes]);
}

/** Adds a job, or merges it with the one that waits for the same task. */
export function withJob(memory: Memory, added: Job): Memory {
  if (added.resumes) return { ...memory, jobs: [added, ...memory.jobs] };
  const same = memory.jobs.find((each) => isSameJob(each, added));
  if (!same) return { ...memory, jobs: [...memory.jobs, added] };
  const merged: Job = {
    task: same.task,
    first: Math.min(same.first, added.first),
    last: Math.max(same.last, added.last),
    tries: Math.min(same.tries, added.tries),
  };
  return { ...memory, jobs: memory.jobs.map((each) => (each === same ? merged : each)) };
}

function withEvent(memory: Memory, task: Task, now: number): Memory {
  return withJob(memory, { task, first: now, last: now, tries: 0 });
}

/** A delivery is known by the ID that its sender gave it on one route, and by its signed content on all. */
export interface DeliveryMarks {
  id: string;
  content: string;
}

/** `again`: its sender has repeated it. `copy`: its content has come before, under another ID or at another route. */
export function newsIn({ deliveries }: Memory, { id, content }: DeliveryMarks): "new" | "again" | "copy" {
  return deliveries.includes(id) ? "again" : deliveries.includes(content) ? "copy" : "new";
}

export function withDelivery(memory: Memory, { id, content }: DeliveryMarks, task: Task, now: number): Memory {
  return { ...withEvent(memory, task, now), deliveries: [...memory.deliveries, id, content].slice(-keptDeliveries) };
}

export interface Timetable {
  key: string;
  task: Task;
  nextAfter(time: number): number;
}

/** No burst follows a schedule, so its job need not wait for a lull. */
const longAgo = 0;

/** Queues the schedules that are due. However many of its times one has missed, it runs once. */
export function withSchedules(memory: Memory, schedules: Timetable[], now: number): Memory {
  if (schedules.length + Object.keys(memory.due).length === 0) return memory;
  const due = Object.fromEntries(schedules.map(({ key, nextAfter }) => [key, nextAfter(now)]));
  if (canonical(due) === canonical(memory.due)) return memory;
  return schedules
    .filter(({ key }) => (memory.due[key] ?? Infinity) <= now)
    .reduce((before, { task }) => withEvent(before, task, longAgo), { ...memory, due });
}
