// What the watcher and its workers say to each other. The two may be different releases, since a commit brings its own.
import type { Program } from "../../core/watch/programs";
import type { Round } from "../../core/watch/round";
import type { Work } from "../../core/watch/work";
import type { Event } from "../events";
import type { PreviewOptions } from "../options";
import type { Attempt } from "./act";
import type { Finding } from "./drift";

/** Rises whenever these messages change so that the other end would misread them. */
export const workerProtocol = 1;

export type WorkerOptions = Omit<PreviewOptions, "onEvent" | "signal" | "env">;

export interface WorkerApi {
  protocol(): number;
  poll(options: WorkerOptions, workflows: string[]): Promise<void>;
  drift(options: WorkerOptions, last: Finding | null): Promise<Finding | undefined>;
  act(options: WorkerOptions, work: Work, program: Program): Promise<Attempt>;
  /** At the next safe point. */
  stop(): void;
}

export interface WatcherApi {
  event(event: Event): void;
  /** Answers when the next poll is due. */
  round(round: Round): Promise<void>;
}
