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
  /** Those that built something and failed. */
  builds: number;
  /** When the last one ended. */
  at: number;
  succeeded?: boolean | undefined;
}

export interface Memory {
  jobs: Job[];
  running?: Job | undefined;
  /** The newest deliveries, oldest first. */
  deliveries: string[];
  /** By lane. */
  attempts: Record<string, Attempts>;
  /** The runs of the last day that built something. */
  rebuilds: { at: number; heal: boolean }[];
  /** By schedule: when it is next due. */
  due: Record<string, number>;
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
    }),
  ),
  rebuilds: z.array(z.object({ at: z.number(), heal: z.boolean() })),
  due: z.record(z.string(), z.number()),
});

export const keptDeliveries = 5000;

export function emptyMemory(): Memory {
  return { jobs: [], deliveries: [], attempts: {}, rebuilds: [], due: {} };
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

export function withEvent(memory: Memory, task: Task, now: number): Memory {
  return withJob(memory, { task, first: now, last: now, tries: 0 });
}

/** Returns the same memory if the delivery has come before. */
export function withDelivery(memory: Memory, id: string, task: Task, now: number): Memory {
  if (memory.deliveries.includes(id)) return memory;
  return { ...withEvent(memory, task, now), deliveries: [...memory.deliveries, id].slice(-keptDeliveries) };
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
  const due = Object.fromEntries(schedules.map(({ key, nextAfter }) => [key, nextAfter(now)]));
  if (canonical(due) === canonical(memory.due)) return memory;
  return schedules
    .filter(({ key }) => (memory.due[key] ?? Infinity) <= now)
    .reduce((before, { task }) => withEvent(before, task, longAgo), { ...memory, due });
}
