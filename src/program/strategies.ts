import { setTimeout as sleep } from "node:timers/promises";
import type { Duration } from "../core/duration";
import { ChangeoverError } from "../core/errors";
import { type Batch, batchSize, inBatches, type Rollout, type Stage } from "../core/strategy";
import { type Action, defineAction } from "../steps/action";
import { checkKeys, misuse } from "../steps/misuse";
import { waitOf } from "../steps/options";

/** A stage in which new members carry a share of the traffic. */
export interface Trial<Member> {
  /** What `build` returned for the members on trial. */
  members: Member[];
  percent: number;
}

/** How a fleet changes. A strategy only plans: the gates, health checks and recovery are the same for all. */
export interface Strategy<Member = unknown> {
  /** Every outdated member must be in exactly one stage that is not a trial. */
  stages(rollout: Rollout): Stage[];
  /** The actions that judge a trial stage. Each runs once, in order, and the first to fail ends the update. */
  judge?(trial: Trial<Member>): Action | Action[];
}

function checkBatch(batch: Batch): void {
  try {
    batchSize(batch, 1);
  } catch (error) {
    throw ChangeoverError.is(error) ? misuse(error.message, error.fix ?? "") : error;
  }
}

export interface RollingOptions {
  /** How many members change at a time. Defaults to 1. */
  batch?: Batch;
  /** Deletes a batch before it builds the replacements, for when there is no room for a spare. */
  deleteFirst?: boolean;
}

/** Replaces the members a batch at a time. */
export function rolling(options: RollingOptions = {}): Strategy {
  checkKeys("rolling()", options, ["batch", "deleteFirst"]);
  const { batch = 1, deleteFirst = false } = options;
  if (typeof deleteFirst !== "boolean")
    throw misuse(`The deleteFirst of rolling() is ${JSON.stringify(deleteFirst)}.`, "Give true or false.");
  checkBatch(batch);
  return { stages: (rollout) => inBatches(rollout, batch, deleteFirst ? "deleteFirst" : "replace") };
}

/** Updates the members' own resources a batch at a time, and verifies them again. */
export function inPlace(options: { batch?: Batch } = {}): Strategy {
  checkKeys("inPlace()", options, ["batch"]);
  const { batch = 1 } = options;
  checkBatch(batch);
  return { stages: (rollout) => inBatches(rollout, batch, "inPlace") };
}

export interface CanaryOptions<Member> {
  /** The canary's rising share of the traffic, in percent. Defaults to [10, 50]. */
  stages?: number[];
  /** How long each stage runs before it is judged. */
  pause?: Duration;
  /** The stages, such as [10], after which the canary keeps its share until `changeover promote`. */
  waitAt?: number[];
  /** Judges one stage. `canary` is what `build` returned for it. */
  check(canary: Member, percent: number): Action | Action[];
  /** How many of the other members change at a time afterwards. Defaults to 1. */
  batch?: Batch;
}

const wait = defineAction("changeover:pause", (milliseconds: number, { signal }) =>
  sleep(milliseconds, null, { signal }),
);

/** Tries one new member on a rising share of the traffic, then rolls the rest. */
export function canary<Member>(options: CanaryOptions<Member>): Strategy<Member> {
  checkKeys("canary()", options, ["stages", "waitAt", "pause", "check", "batch"]);
  const { stages = [10, 50], waitAt = [], check, batch = 1 } = options;
  const pause = waitOf(options.pause ?? "0s", "The pause of canary()");
  checkBatch(batch);
  const rising =
    Array.isArray(stages) &&
    stages.every(
      (percent, index) => typeof percent === "number" && percent > (stages[index - 1] ?? 0) && percent < 100,
    );
  if (!rising || stages.length === 0) {
    throw misuse(
      `The stages of canary() are ${JSON.stringify(stages)}.`,
      "Give rising percentages above 0 and below 100, such as [10, 50].",
    );
  }
  if (!Array.isArray(waitAt) || waitAt.some((percent) => !stages.includes(percent)))
    throw misuse(
      `The waitAt of canary() is ${JSON.stringify(waitAt)}.`,
      `Give a list of some of its stages: ${JSON.stringify(stages)}.`,
    );
  if (typeof check !== "function")
    throw misuse("canary() has no check.", "Add check: (canary) => prometheus.query({ … }), or any other action.");
  return {
    stages: ({ outdated, size }) => {
      const members = outdated.slice(0, 1);
      const trials = stages.map(
        (percent): Stage => ({ members, method: "trial", percent, wait: waitAt.includes(percent) }),
      );
      return [
        ...trials,
        { members, method: "replace" },
        ...inBatches({ outdated: outdated.slice(1), size }, batch, "replace"),
      ];
    },
    judge: ({ members, percent }) => [
      ...(pause > 0 ? [wait(pause)] : []),
      ...members.flatMap((member) => check(member, percent)),
    ],
  };
}
