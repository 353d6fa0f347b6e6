// These shapes are public: `--json` prints them, and fields are only ever added.
import type { Traffic } from "../../core/drill/traffic";
import type { Duration } from "../../core/duration";
import type { Failure } from "../../core/pass";
import type { PreviewOptions, StackOptions } from "../options";

export interface DrillOptions
  extends StackOptions,
    Pick<PreviewOptions, "parallel" | "policyPack" | "policyPackConfig" | "signal" | "waitForLock"> {
  /** The stack whose settings the drill copies. Defaults to the selected one. It is only read. */
  stack?: string | undefined;
  /** The units to release. Defaults to all but single units that are updated in place. */
  units?: string[] | undefined;
  /** An output's name, or a URL with outputs' names in braces. Defaults to the output `url`, or else `address`. */
  url?: string | undefined;
  /** Settings that differ from the stack's. They are stored as plain text. */
  config?: Record<string, string> | undefined;
  /** Resources and steps that may use what the drill has not made. */
  allow?: string[] | undefined;
  /** The time between requests. Defaults to "50ms". */
  interval?: Duration | undefined;
  /** Passes though requests fail, if no gap is longer than this. */
  maxGap?: Duration | undefined;
  /** Asked before anything is created in the cloud. Without it, the drill goes ahead. */
  approve?: ((plan: DrillPlan) => boolean | Promise<boolean>) | undefined;
}

export interface DrillPlan {
  /** The throwaway stack. */
  stack: string;
  settingsFrom: string;
  units: string[];
  url: string;
  /** What the first deployment creates. One that is in a `unit` is created again for each release. */
  resources: { type: string; name: string; unit?: string | undefined; member?: string | undefined }[];
  /** The steps and resources that run the program's own code, which a drill cannot see into. */
  unseen: string[];
  warnings: string[];
}

export interface DrillPart extends Traffic {
  name: "release" | "failed release" | "kill" | "rollback";
  /** It ended as it should, whatever the requests saw. */
  completed: boolean;
  milliseconds: number;
}

export interface DrillResult extends Traffic {
  outcome: "passed" | "failed" | "declined" | "interrupted";
  /** 4 if anything is left. */
  exitCode: 0 | 1 | 4;
  stack: string;
  url?: string | undefined;
  parts: DrillPart[];
  /** What went wrong, besides requests and the failure that the drill itself causes. */
  failures: Failure[];
  /** The plan's warnings, which often name the cause of a gap. */
  warnings: string[];
  /** What could not be deleted, or may exist. */
  left: { type: string; name: string; id?: string | undefined; why: string }[];
  /** The commands to type next. */
  next: { command: string; why: string }[];
}
