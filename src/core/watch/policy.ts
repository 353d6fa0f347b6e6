// The watcher's decisions: what to run, when, and when to stop trying.
import { own } from "../data";
import type { GenerationId } from "../state";
import { type Attempts, describeTask, isSameJob, type Job, type Memory, withJob } from "./memory";
import type { Check, Round } from "./round";

export interface Limits {
  /** The failed builds after which a cause is given up. */
  tries: number;
  /** The runs in any 24 hours that may build. Healing has an allowance of its own, of the same size. */
  maxRebuilds: number;
  /** The first wait after a run that did not remove its cause. */
  backoff: number;
}

/** One run that is wanted. Runs in one lane back off together, until their cause changes. */
export type Work = { lane: string; cause: string; why: string } & (
  | { kind: "heal"; suspect: GenerationId }
  | { kind: "moved" }
  | { kind: "upkeep" }
  | { kind: "job"; job: Job }
);

export interface Outcome {
  /** `held`: another run had the stack. `stuck`: a person must act. */
  ending: "done" | "failed" | "stuck" | "held" | "interrupted";
  built: boolean;
}

const hour = 3_600_000;
const day = 24 * hour;

/** A job waits for a lull in its events, so that a burst is one run, but not for ever. */
const lull = 2000;
const mostGathering = 60_000;

/** What is wanted, most urgent first. `mark` stands for the round's values, and reveals none. */
export function wanted(memory: Memory, round: Round | undefined, patients: Check[], mark: string, now: number): Work[] {
  const jobs = memory.jobs.map((job): Work => {
    const why = describeTask(job.task);
    return { kind: "job", job, lane: why, cause: "", why };
  });
  if (!round) return jobs;
  if (round.paused) return [];
  // Nothing outside will change these causes, so each day brings new tries.
  const today = Math.floor(now / day);
  const heals = patients.map(({ id, slot }): Work => {
    return {
      kind: "heal",
      suspect: id,
      lane: `heal ${slot}`,
      cause: `${id} ${today}`,
      why: `${id} keeps failing its checks`,
    };
  });
  const work = [...heals, ...jobs];
  const { moved, unfinished, errors, aged, expired } = round;
  if ((moved.length > 0 || unfinished) && Object.keys(errors).length === 0) {
    const why = moved.length > 0 ? `${moved.join(" and ")} moved` : "the last run did not finish";
    work.push({ kind: "moved", lane: "moved", cause: mark, why });
  }
  const chores = [...aged.map((id) => `${id} is past its maxAge`), ...expired.map((id) => `${id} is no longer kept`)];
  if (chores.length > 0)
    work.push({ kind: "upkeep", lane: "upkeep", cause: `${chores} ${today}`, why: chores.join(", ") });
  return work;
}

function attemptsAt(memory: Memory, { lane, cause }: Work): Attempts {
  const attempts = own(memory.attempts, lane);
  return attempts?.cause === cause ? attempts : { cause, count: 0, builds: 0, at: 0 };
}

function rebuildsLike(memory: Memory, work: Work, now: number): number[] {
  return memory.rebuilds
    .filter(({ at, heal }) => at > now - day && heal === (work.kind === "heal"))
    .map(({ at }) => at);
}

export interface Decision {
  work: Work | undefined;
  /** When waiting work may start. */
  wakeAt: number;
  /** By lane: work that a limit holds back. */
  blocked: Record<string, string>;
}

export function decide(memory: Memory, works: Work[], limits: Limits, now: number): Decision {
  const decision: Decision = { work: undefined, wakeAt: Infinity, blocked: {} };
  for (const work of works) {
    const { count, builds, at } = attemptsAt(memory, work);
    if (work.kind !== "job" && builds >= limits.tries) {
      const until = work.kind === "moved" ? "a watched value moves again" : "tomorrow";
      decision.blocked[work.lane] = `Given up until ${until}, or someone runs \`changeover up\`: ${work.why}.`;
      continue;
    }
    const delay = Math.min(limits.backoff * 2 ** (count - 1), Math.max(hour, limits.backoff));
    // A clock that was set back must not put work off, and an unfinished workflow keeps all else from running.
    const resumes = work.kind === "job" && work.job.resumes;
    const times = [count > 0 && at <= now && !resumes ? at + delay : 0];
    if (work.kind === "job" && work.job.last <= now)
      times.push(Math.min(work.job.last + lull, work.job.first + mostGathering));
    const oldest = rebuildsLike(memory, work, now).at(-limits.maxRebuilds);
    if (oldest !== undefined) {
      times.push(oldest + day);
      decision.blocked[work.lane] =
        `The cap of ${limits.maxRebuilds} rebuilds a day is reached, so this waits until ${new Date(oldest + day).toISOString()}: ${work.why}.`;
    }
    const start = Math.max(...times);
    if (start <= now) decision.work ??= work;
    else decision.wakeAt = Math.min(decision.wakeAt, start);
  }
  return decision;
}

/** Stored before a run, which is charged as a failed build: a watcher that it kills must not try it without end. */
export function begin(memory: Memory, work: Work, now: number): Memory {
  const { cause, count, builds } = attemptsAt(memory, work);
  // More events may have joined the job since it was chosen.
  const job = work.kind === "job" ? memory.jobs.find((each) => isSameJob(each, work.job)) : undefined;
  return {
    ...memory,
    jobs: memory.jobs.filter((each) => each !== job),
    running: job && { ...job, tries: job.tries + 1, resumes: job.task.command === "run" || undefined },
    attempts: { ...memory.attempts, [work.lane]: { cause, count: count + 1, builds: builds + 1, at: now } },
    rebuilds: [...memory.rebuilds.filter(({ at }) => at > now - day), { at: now, heal: work.kind === "heal" }],
  };
}

export function end(memory: Memory, work: Work, { ending, built }: Outcome, limits: Limits, now: number): Memory {
  const charged = attemptsAt(memory, work);
  const excused = ending === "held" || ending === "interrupted";
  const succeeded = ending === "done";
  const builds = succeeded ? 0 : ending === "stuck" ? limits.tries : charged.builds - Number(excused || !built);
  // An event is used up by its run. Any other cause may outlive a success, and then backs off like a failure.
  const count = succeeded && work.kind === "job" ? 0 : charged.count - Number(excused);
  const after: Memory = {
    ...memory,
    running: undefined,
    attempts: { ...memory.attempts, [work.lane]: { cause: work.cause, count, builds, at: now, succeeded } },
    rebuilds: built ? memory.rebuilds : memory.rebuilds.slice(0, -1),
  };
  if (work.kind !== "job") return after;
  if (ending === "held") return withJob(after, work.job);
  if (ending === "interrupted") return withJob(after, { ...work.job, resumes: memory.running?.resumes });
  // A workflow that failed has run its abort path, and may not be safe to repeat.
  return ending === "failed" && work.job.task.command === "up"
    ? requeued({ ...after, running: memory.running }, limits)
    : after;
}

/** Puts back the job that was running, while it has tries left. */
export function requeued({ running, ...memory }: Memory, limits: Limits): Memory {
  return running && running.tries < limits.tries ? withJob(memory, running) : memory;
}

/** Forgets the successes whose cause is gone. Returns the same memory if there are none. */
export function tidied(memory: Memory, works: Work[]): Memory {
  const all = Object.entries(memory.attempts);
  const kept = all.filter(([name, { succeeded }]) => !succeeded || works.some(({ lane }) => lane === name));
  return kept.length === all.length ? memory : { ...memory, attempts: Object.fromEntries(kept) };
}
