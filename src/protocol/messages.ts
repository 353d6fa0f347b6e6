// What the command and the program's process say to each other. Both ends must be the same release.
import type { MovedAddresses } from "../core/addresses";
import type { Json } from "../core/data";
import type { Declaration } from "../core/goal";
import type { BuildOrder, Failure } from "../core/pass";
import type { BuildStatus, StepsOutcome } from "../core/pass-driver";
import type { Birth, Seal, SealedResource, StoredStep } from "../core/records";
import type { Served } from "../core/served";
import type { StepReport } from "../core/step-report";
import type { Stage } from "../core/strategy";
import type { Given } from "../core/workflow/args";
import type { Began, Note, Settlement, Values } from "../core/workflow/notes";
import type { Answer, Stop } from "../core/workflow/replay";
import type { Channel, SentError } from "./channel";

export interface BuildDirective extends BuildOrder {
  /** Present if the generation exists. */
  stored?: { urn: string; birth: Birth; seal?: Seal | undefined } | undefined;
  /** It does not start before `release`. */
  waits?: boolean | undefined;
  /** An earlier in-place update was cut short, so every provision step runs. */
  dirty?: boolean | undefined;
  /** The build sees its resources' sealed addresses. Steps that run must get today's. */
  moved?: MovedAddresses | undefined;
}

/** What the program is told before it loads. */
export interface Directive {
  /** In a preview, a preview, every slot is built: under its stored number if `builds` has one. */
  kind: "preview" | "forward" | "settle";
  now: number;
  logFolder: string;
  builds: Record<string, BuildDirective>;
  /** By slot: the highest number given out. */
  counters: Record<string, number>;
  /** The slots that a forward pass expects. */
  planned: string[];
  /** By unit: the outputs of the generations that exist and are not built in this pass. */
  existing: Record<string, Json[]>;
  params: Record<string, Json>;
  /** By name: the watched values that need no look-up. */
  watched: Record<string, Json>;
  secrets: string[];
  /** By slot: the steps and host that the program declares today, for their credentials. They may hold unknown values. */
  today: Record<string, Pick<Seal, "steps" | "host">>;
  /** The stack has generations, whose stored steps may have to run. */
  needsLibrary: boolean;
}

export interface Declared extends Declaration {
  where: string | undefined;
}

export interface Snapshot {
  units: Declared[];
  builds: Record<string, BuildStatus>;
  workflows?: { name: string; description: string | undefined }[] | undefined;
  error?: SentError | undefined;
}

/** A build that is ready, as its seal would record it. */
export interface Draft {
  seal: Seal;
  /** The URNs of the generation and its seal. */
  urn: string;
  sealUrn: string;
  /** The slot that its generation is stored under, if the unit was renamed. */
  formerly?: string | undefined;
}

export interface Opening {
  unit: string;
  /** The seals that readers depend on. */
  seals: string[];
  /** Absent in a preview, when the unit is going to change. */
  served?: Served[] | undefined;
  percent: number;
  confirmed?: Record<string, Json> | undefined;
}

export type { StepReport };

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
  /** What `seal` would store. */
  draft(slot: string): Seal;
  seal(slot: string, resources: SealedResource[] | undefined): Promise<Draft>;
  open(opening: Opening): void;
  stages(unit: string, outdated: string[]): Stage[];
  steps(generation: Served, phase: StoredStep["phase"]): Promise<StepsOutcome>;
  confirm(unit: string): Promise<StepsOutcome>;
  judge(unit: string, onTrial: Served[], percent: number): Promise<Failure[]>;
  membership(phase: "bootstrap" | "join" | "leave", member: Served, peers: Served[]): Promise<Failure[]>;
  healthy(member: Served, patient: boolean): Promise<boolean>;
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
  warn(text: string): void;
  activity(text: string): void;
  /** Answers once a workflow's note is stored. */
  note(note: Note): Promise<void>;
  plan(params: Values): Promise<Settlement>;
  outputs(): Settlement;
  watched(name: string, value: Json): void;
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
