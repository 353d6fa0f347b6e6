// What the command and the program's process say to each other. Both ends must be the same release.
import type { Json } from "../core/data";
import type { DrillDirective } from "../core/drill/directive";
import type { Deed } from "../core/drill/isolation";
import type { Origin } from "../core/origin";
import type { Failure } from "../core/pass";
import type { BuildStatus, StepsOutcome } from "../core/pass-driver";
import type { BuildDirective, Declared, Draft, Opening, PassDirective } from "../core/program";
import type { Attempt, Seal, SealedResource, StoredStep } from "../core/records";
import type { Health, Served } from "../core/served";
import type { StepReport } from "../core/step-report";
import type { Stage } from "../core/strategy";
import type { Given } from "../core/workflow/args";
import type { Began, Note, Settlement, Values } from "../core/workflow/notes";
import type { Answer, Stop } from "../core/workflow/replay";
import type { Channel, SentError } from "./channel";

export type { BuildDirective, Declared, Draft, Opening, StepReport };

/** What the program is told before it loads. */
export interface Directive extends Omit<PassDirective, "kind"> {
  /** In a preview, every slot is built: under its stored number if `builds` has one. */
  kind: "preview" | "forward" | "settle";
  now: number;
  /** Absent in a preview, which stores nothing. */
  origin?: Origin | undefined;
  logFolder: string;
  /** By slot: the highest number given out. */
  counters: Record<string, number>;
  /** By name: the watched values that need no look-up. */
  watched: Record<string, Json>;
  secrets: string[];
  /** By slot: the steps and host that the program declares today, for their credentials. They may hold unknown values. */
  today: Record<string, Pick<Seal, "steps" | "host">>;
  /** The stack has generations, whose stored steps may have to run. */
  needsLibrary: boolean;
  drill?: DrillDirective | undefined;
}

export interface Snapshot {
  units: Declared[];
  builds: Record<string, BuildStatus>;
  workflows?: { name: string; description: string | undefined }[] | undefined;
  error?: SentError | undefined;
}

/** A workflow to start, or to go on with if it has `notes`. */
export interface Playing {
  start: Pick<Began, "id" | "name" | "at" | "by"> & { args: Given };
  notes: Note[];
  answer: Answer | undefined;
  memory: Record<string, string>;
}

/** By name: what each watched value is now, or why that is not known. */
export interface Sightings {
  values: Record<string, Json>;
  errors: Record<string, string>;
}

export interface ProgramApi {
  start(args: string[], env: Record<string, string>, directive: Directive): void;
  /** Answers when the program can do nothing more by itself. */
  idle(): Snapshot | Promise<Snapshot>;
  release(): void;
  /** While this is set, no build starts a step. */
  holdSteps(held: boolean): void;
  /** What `seal` would store. */
  draft(slot: string): Seal;
  seal(slot: string, resources: SealedResource[] | undefined): Promise<Draft>;
  open(opening: Opening): void;
  stages(unit: string, outdated: string[]): Stage[];
  steps(generation: Served, phase: StoredStep["phase"]): Promise<StepsOutcome>;
  /** Runs the verify steps of a build that are functions, which are not stored. */
  verifyFunctions(slot: string): Promise<Failure[]>;
  /** As a `probe`, each step gets two tries and reports nothing. A step that is a function runs for each of `answering`. */
  confirm(unit: string, probe?: boolean, answering?: Served[]): Promise<StepsOutcome>;
  judge(unit: string, onTrial: Served[], percent: number): Promise<Failure[]>;
  membership(phase: "bootstrap" | "join" | "leave", member: Served, peers: Served[]): Promise<Failure[]>;
  health(member: Served, patient: boolean): Promise<Health>;
  lookAgain(): Promise<Sightings>;
  mask(secrets: string[]): void;
  workflow(playing: Playing): Promise<Stop>;
  /** Ends running steps and closes what they share. */
  stop(): Promise<void>;
  /** Lets the process end by itself. */
  leave(): void;
}

export interface CommandApi {
  step(report: StepReport): void;
  mask(secrets: string[]): void;
  /** The parts of a secret param. An input or an output that holds one is stored as a secret. */
  secretParam(parts: string[]): void;
  warn(text: string): void;
  activity(text: string): void;
  /** Answers once a workflow's note is stored. */
  note(note: Note): Promise<void>;
  plan(params: Values): Promise<Settlement>;
  outputs(): Settlement;
  /** Answers once the record is stored, in the outputs of the generation. */
  attempt(urn: string, attempt: Attempt): Promise<void>;
  watched(name: string, value: Json): void;
  /** Only in a drill. Throws if the action must not run. */
  vet(deed: Deed): void;
  hostKey(name: string, host: string): string | undefined;
  pinHostKey(name: string, host: string, keys: string): void;
}

/** The runner puts this on `globalThis`, where any installed copy of the library finds it. */
export interface Link {
  version: string;
  directive: Directive;
  channel: Channel<ProgramApi, CommandApi>;
  /** Set by the session. */
  snapshot?: () => Snapshot;
  /** Resolves when the program can do nothing more by itself. */
  whenIdle(): Promise<void>;
}

export const linkKey: unique symbol = Symbol.for("changeover.link");

export const version: string = require("../../package.json").version;
