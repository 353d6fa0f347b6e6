import type { Phase } from "./pass";

export interface StepReport {
  subject: string;
  phase: Phase;
  step: string;
  status: "started" | "progress" | "passed" | "failed";
  /** The newest progress line, or the error. */
  text?: string | undefined;
  milliseconds?: number | undefined;
  output?: string | undefined;
  logFile?: string | undefined;
}
