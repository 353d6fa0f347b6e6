// What the claim protocol knows of a backend, and of the machine that it runs on.

/** Only a process on this machine can be seen to be alive or dead. */
export type Fate = "alive" | "dead" | "unknown";

/** A run that has recorded no end. Its times are by its owner's clock. */
export interface StoredClaim {
  run: string;
  /** For people: who runs what, and since when. */
  holder: string;
  host: string;
  fate: Fate;
  startedAt: number;
  renewedAt: number;
  /** How long it lasts without a renewal. A claim of format 1 is never renewed, and has none. */
  claimTime: number | undefined;
}

/** One of Pulumi's own locks on a self-managed backend. */
export interface Lock {
  holder: string;
  host: string;
  since: number;
  fate: Fate;
}

/** Why Pulumi would not start an update. */
export interface Refusal {
  /** `account`: a hosted backend is running the account's one update for another stack. */
  by: "stack" | "account";
  /** Empty if the backend names no holder, or could not read the lock. */
  locks: Lock[];
  message: string;
}

/** An update of the companion stack. It has Pulumi's lock, so nobody else writes while it is open. */
export interface OpenJournal<Entry> {
  /** What was stored once the lock was held. */
  readonly entries: Entry[];
  /** With `whole`, these entries replace all before them. */
  write(entries: Entry[], whole: boolean): Promise<void>;
  close(): Promise<void>;
}

export interface Clock {
  /** Never goes back, and counts the time that the machine was asleep. */
  now(): number;
  /** The time of day, which another machine may have wrong. */
  date(): number;
  /** Resolves early when `signal` aborts. */
  sleep(milliseconds: number, signal?: AbortSignal): Promise<void>;
  /** From 0 up to 1. */
  random(): number;
}

export interface ClaimBackend<Entry> {
  readonly clock: Clock;
  readonly stackName: string;
  /** Pulumi Cloud: a run may have one update open at a time, and an open update has a lease that the service enforces. */
  readonly isHosted: boolean;
  /** Reads the journal without a lock. */
  read(): Promise<Entry[]>;
  /** Throws if Pulumi refuses. `limit` is passed to `killAfter` as the update starts. */
  open(limit?: number): Promise<OpenJournal<Entry>>;
  /** Starts an update of the stack and ends it with no change. Throws if Pulumi refuses. */
  probeStack(): Promise<void>;
  refusalIn(error: unknown): Refusal | undefined;
  /** Removes every lock of that stack, whoever holds it. */
  cancel(which: "journal" | "stack"): Promise<void>;
  /** The claim of the last run, if that has not ended. */
  claimIn(entries: Entry[]): StoredClaim | undefined;
  /** The claims of all runs that never ended, oldest first. */
  abandonedIn(entries: Entry[]): StoredClaim[];
  /** The entry that renews this run's claim. */
  renewal(): Entry;
  /** Returns once no Pulumi process or provider of that run is left on this machine. */
  endLeftovers(claim: StoredClaim): Promise<void>;
  /** Has another process kill this run's processes after that time, even if this one is frozen. */
  killAfter(milliseconds: number | undefined): void;
  /** Kills this run's processes now, and fails any later one with this error. */
  stop(reason: Error): void;
  warn(text: string): void;
}
