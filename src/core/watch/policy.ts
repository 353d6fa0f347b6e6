// When wanted work may start, and when to stop trying.
import { own } from "../data";
import { type Attempts, isSameJob, type Memory, type Problem, withJob } from "./memory";
import { pick } from "./versions";
import type { Work } from "./work";

export interface Limits {
  /** The failed builds after which a cause is given up. */
  tries: number;
  /** The runs in any 24 hours that may build. Healing has an allowance of its own, of the same size. */
  maxRebuilds: number;
  /** The first wait after a run that did not remove its cause. */
  backoff: number;
}

export interface Report {
  /**
   * `held`: another run had the stack. `stale`: the stack was no longer as the poll saw it. `needless`: the server
   * passed its checks after all. `stuck`: a person must act. `offered`: it left a candidate for a person to promote.
   */
  ending: "done" | "failed" | "stuck" | "offered" | "held" | "stale" | "needless" | "interrupted";
  built: boolean;
  /** How it went, for people. */
  text: string;
}

const minute = 60_000;
const hour = 60 * minute;
const day = 24 * hour;

/** A job waits for a lull in its events, so that a burst is one run, but not for ever. */
const lull = 2000;
const mostGathering = minute;

export function isHealing({ kind }: Work): boolean {
  return kind === "heal" || kind === "return" || kind === "repair";
}

/** How long a cause stays given up. Its builds may have failed for a reason that passes, such as a mirror that is down. */
function restOf(work: Work): number {
  return isHealing(work) ? 4 * hour : day;
}

function triesFor(work: Work, { tries }: Limits): number {
  return work.kind === "job" ? Infinity : work.isLongShot ? 1 : tries;
}

/** Builds that failed while something else was wrong are forgiven once it is over. */
function attemptsAt(memory: Memory, { lane, cause, isDoubtful, live }: Work): Attempts {
  const attempts = own(memory.attempts, lane);
  if (attempts?.cause !== cause || (attempts.stuckOn ?? live) !== live) return { cause, count: 0, builds: 0, at: 0 };
  const { builds, doubtful = 0 } = attempts;
  return doubtful > 0 && !isDoubtful ? { cause, count: 0, builds: builds - doubtful, at: 0 } : attempts;
}

/** When the cap lets this work start. A long shot, or a retry of healing, may waste only half of the allowance. */
function uncappedAt(memory: Memory, work: Work, builds: number, { maxRebuilds }: Limits, now: number): number {
  if (work.kind === "return" || work.kind === "repair") return 0;
  const isHeal = work.kind === "heal";
  const recent = memory.rebuilds.filter(({ at, heal }) => at > now - day && heal === isHeal);
  const wasted = work.isLongShot || (isHeal && builds > 0) ? recent.filter(({ failed }) => failed) : [];
  return Math.max(
    ...[recent.at(-maxRebuilds), wasted.at(-Math.ceil(maxRebuilds / 2))].map((oldest) =>
      oldest ? oldest.at + day : 0,
    ),
  );
}

/** `isQuiet`: it is shown in `status`, and has been posted in another way. */
export type Hold = Omit<Problem, "since"> & { isQuiet?: boolean };

export interface Decision {
  work: Work | undefined;
  /** When waiting work may start. */
  wakeAt: number;
  /** By lane: why work is held back. */
  holds: Record<string, Hold>;
}

function startOf(memory: Memory, work: Work, limits: Limits, now: number): { start: number; hold?: Hold } {
  const { count, builds, at, text, succeeded, stuckOn, offered } = attemptsAt(memory, work);
  const time = (instant: number): string => new Date(instant).toISOString();
  const last = text ? ` ${text}` : "";
  if (work.obstacle) return { start: Infinity, hold: { kind: "paused", text: work.obstacle } };
  if (offered) {
    const reason = `Not built again, since its candidate was not promoted: ${work.why}. \`changeover up\` builds it again.`;
    return { start: Infinity, hold: { kind: "given-up", text: reason } };
  }
  if (stuckOn !== undefined && work.kind !== "job")
    return {
      start: Infinity,
      hold: { kind: "paused", text: `This needs a person: ${work.why}.${last}`, isQuiet: true },
    };
  // A clock that was set back must not put work off.
  const since = at <= now ? at : 0;
  const uncapped = uncappedAt(memory, work, builds, limits, now);
  if (builds >= triesFor(work, limits) && since + restOf(work) > now) {
    const start = Math.max(since + restOf(work), uncapped);
    const until =
      work.kind === "release" ? `a watched value moves again, a commit comes or ${time(start)}` : time(start);
    return {
      start,
      hold: {
        kind: "given-up",
        text: `Given up until ${until}, or someone runs \`changeover up\`: ${work.why}.${last}`,
      },
    };
  }
  // An unfinished workflow keeps all else from running, so it does not back off.
  const job = work.kind === "job" ? work.job : undefined;
  if (job?.resumes) return { start: 0 };
  if (uncapped > now) {
    const text = `To stay within the cap of ${limits.maxRebuilds} rebuilds a day, this waits until ${time(uncapped)}: ${work.why}.`;
    return { start: uncapped, hold: { kind: "waiting", text } };
  }
  const longest = Math.max(isHealing(work) ? 10 * minute : hour, limits.backoff);
  const retry = count > 0 ? since + Math.min(limits.backoff * 2 ** (count - 1), longest) : 0;
  const gathered = job && job.last <= now ? Math.min(job.last + lull, job.first + mostGathering) : 0;
  const start = Math.max(retry, gathered);
  if (retry <= now || succeeded) return { start };
  return {
    start,
    hold: { kind: "waiting", text: `Tried again at ${time(start)}: ${work.why}.${last}`, isQuiet: true },
  };
}

export function decide(memory: Memory, works: Work[], limits: Limits, now: number): Decision {
  const decision: Decision = { work: undefined, wakeAt: Infinity, holds: {} };
  for (const work of works) {
    const { start, hold } = startOf(memory, work, limits, now);
    // One cap holds back many lanes, and is worth one message.
    const isKnown =
      hold?.kind === "waiting" &&
      Object.values(decision.holds).some(({ kind, isQuiet }) => kind === "waiting" && !isQuiet);
    if (hold) decision.holds[work.lane] = isKnown ? { ...hold, isQuiet: true } : hold;
    if (start <= now) decision.work ??= work;
    else decision.wakeAt = Math.min(decision.wakeAt, start);
  }
  return decision;
}

/** Stored before a run, which is charged as a failed build: a watcher that it kills must not try it without end. */
export function begin(memory: Memory, work: Work, now: number): Memory {
  const { cause, count, builds, doubtful = 0, text } = attemptsAt(memory, work);
  // More events may have joined the job since it was chosen.
  const job = work.kind === "job" ? memory.jobs.find((each) => isSameJob(each, work.job)) : undefined;
  const charged = {
    cause,
    count: count + 1,
    builds: builds + 1,
    doubtful: doubtful + Number(work.isDoubtful === true),
    at: now,
    text,
  };
  const recent = memory.rebuilds.filter(({ at }) => at > now - day);
  return {
    ...memory,
    jobs: memory.jobs.filter((each) => each !== job),
    running: job && { ...job, tries: job.tries + 1, resumes: job.task.command === "run" || undefined },
    attempts: { ...memory.attempts, [work.lane]: charged },
    rebuilds: [...recent, { at: now, heal: work.kind === "heal", failed: true }],
    leftAs: work.kind !== "job" || undefined,
  };
}

export function end(memory: Memory, work: Work, { ending, built, text }: Report, limits: Limits, now: number): Memory {
  const charged = attemptsAt(memory, work);
  const excused = ending === "held" || ending === "stale" || ending === "interrupted";
  const succeeded = ending === "done" || ending === "needless";
  // A return that fails has moved traffic for nothing, so the server is built instead.
  const isSpent = ending === "offered" || (ending === "failed" && work.kind === "return");
  const refund = Number(excused || !built);
  const builds = succeeded ? 0 : isSpent ? limits.tries : charged.builds - refund;
  const doubtful = succeeded || isSpent ? 0 : (charged.doubtful ?? 0) - (work.isDoubtful ? refund : 0);
  // An event is used up by its run. Any other cause may outlive a success, and then backs off like a failure.
  const count = succeeded && work.kind === "job" ? 0 : charged.count - Number(excused);
  const attempts = {
    cause: work.cause,
    count,
    builds,
    doubtful,
    at: now,
    succeeded,
    offered: ending === "offered" || undefined,
    stuckOn: ending === "stuck" ? work.live : undefined,
    text: excused ? charged.text : succeeded ? undefined : text,
  };
  const takes = work.kind === "release" ? work.takes : {};
  const isBroken = builds - doubtful >= limits.tries && (isSpent || Object.keys(takes).length === 1);
  const after: Memory = {
    ...memory,
    running: undefined,
    attempts: { ...memory.attempts, [work.lane]: attempts },
    rebuilds: [
      ...memory.rebuilds.slice(0, -1),
      ...(built ? memory.rebuilds.slice(-1) : []).map(({ at, heal }) => ({ at, heal, failed: !succeeded })),
    ],
    broken: isBroken
      ? { ...memory.broken, ...takes }
      : pick(memory.broken, (name) => !succeeded || !Object.hasOwn(takes, name)),
    leftAs: ["held", "stale", "stuck", "offered"].includes(ending) ? undefined : memory.leftAs,
  };
  if (work.kind !== "job") return after;
  if (ending === "held" || ending === "stale") return withJob(after, work.job);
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

/**
 * Forgets the attempts whose cause is gone: those that succeeded, those at healing what is `well`, and those of a month
 * ago. Returns the same memory if there are none.
 */
export function tidied(memory: Memory, works: Work[], well: string[], now: number): Memory {
  const stays = (lane: string, { succeeded, at }: Attempts): boolean =>
    works.some((work) => work.lane === lane) || !(succeeded || well.includes(lane) || at < now - 30 * day);
  const attempts = pick(memory.attempts, stays);
  return Object.keys(attempts).length === Object.keys(memory.attempts).length ? memory : { ...memory, attempts };
}
