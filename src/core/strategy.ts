import { ChangeoverError } from "./errors";

/** One step of a fleet's update. A stage starts when the one before it has finished. */
export interface Stage {
  /** The keys of the members that change together. */
  members: string[];
  /**
   * - `replace`: build and verify their successors, switch, then retire and delete them.
   * - `deleteFirst`: take them out and delete them, then build their successors.
   * - `inPlace`: take them out of `members`, update their resources, verify them again, and put them back.
   * - `trial`: build their successors, and give those `percent` of the traffic. A later stage must replace the same members.
   */
  method: "replace" | "deleteFirst" | "inPlace" | "trial";
  percent?: number;
  /** A trial that passes its judge keeps its share until `changeover promote` or `changeover discard`. */
  wait?: boolean;
}

/** What one Pulumi update does to a fleet. */
export interface PlannedStage {
  unit: string;
  /** From 1 to `count`. */
  number: number;
  count: number;
  /** `members` are keys. Only a trial has a `percent`. */
  changes: {
    action: "create" | "replace" | "drain" | "update" | "remove" | "trial";
    members: string[];
    percent?: number;
  }[];
}

/** What a strategy plans from. */
export interface Rollout {
  /** The keys of the members that must change: half-finished ones first, then unhealthy ones. */
  outdated: string[];
  /** How many members the fleet should have. */
  size: number;
}

/** A number of members, or a share of the fleet such as "25%". */
export type Batch = number | `${number}%`;

/** A share is rounded down, and is at least one member. */
export function batchSize(batch: Batch, size: number): number {
  const percent = typeof batch === "string" && /^\d+(\.\d+)?%$/.test(batch) ? Number.parseFloat(batch) : Number.NaN;
  if (percent > 0 && percent <= 100) return Math.max(1, Math.floor((size * percent) / 100));
  if (typeof batch === "number" && Number.isInteger(batch) && batch > 0) return batch;
  throw new ChangeoverError(`A batch of ${JSON.stringify(batch)} makes no sense.`, {
    fix: 'Give a whole number from 1 up, or a share up to "100%".',
  });
}

export function majorityOf(size: number): number {
  return size === 0 ? 0 : Math.floor(size / 2) + 1;
}

export function inBatches({ outdated, size }: Rollout, batch: Batch, method: Stage["method"]): Stage[] {
  const each = batchSize(batch, size);
  return Array.from({ length: Math.ceil(outdated.length / each) }, (_, index) => ({
    members: outdated.slice(index * each, (index + 1) * each),
    method,
  }));
}

/** Returns what is wrong with a strategy's stages, if anything. */
export function faultIn(stages: Stage[], outdated: string[]): string | undefined {
  if (!Array.isArray(stages)) return "it is not a list of stages";
  const left = new Set(outdated);
  for (const [index, stage] of stages.entries()) {
    if (!Array.isArray(stage?.members) || stage.members.length === 0) return `stage ${index + 1} has no members`;
    const stranger = stage.members.find((key) => !left.has(key));
    if (stranger !== undefined) return `stage ${index + 1} names "${stranger}", which is not waiting to change`;
    if (new Set(stage.members).size < stage.members.length) return `stage ${index + 1} names a member twice`;
    if (stage.wait && stage.method !== "trial") return `stage ${index + 1} waits, and only a trial can`;
    if (stage.method === "trial") {
      const next = stages[index + 1];
      if (!(Number(stage.percent) > 0 && Number(stage.percent) < 100))
        return `stage ${index + 1} needs a percent above 0 and below 100`;
      if (
        !["trial", "replace"].includes(next?.method ?? "") ||
        stage.members.some((key) => !next?.members.includes(key))
      ) {
        return `the trial in stage ${index + 1} is not followed by a trial or replacement of the same members`;
      }
    } else if (["replace", "deleteFirst", "inPlace"].includes(stage.method)) {
      for (const key of stage.members) left.delete(key);
    } else return `stage ${index + 1} has the unknown method ${JSON.stringify(stage.method)}`;
  }
  return left.size > 0 ? `it never changes ${[...left].map((key) => `"${key}"`).join(", ")}` : undefined;
}

/** Whole-number weights that add up to about 100. Members on trial share `percent`, and the others share the rest. */
export function weightsFor(onTrial: boolean[], percent: number): number[] {
  const trying = onTrial.filter(Boolean).length;
  const share = trying === 0 ? 0 : percent;
  return onTrial.map((trial) =>
    Math.max(1, Math.round(trial ? share / trying : (100 - share) / (onTrial.length - trying))),
  );
}
