import type { MovedAddresses } from "./addresses";
import { own } from "./data";
import type { Attempt, Birth, Ledger, Marks, Seal, SlotRecord } from "./records";

/** "web 3", or "web[a] 3" in a fleet. */
export type GenerationId = string;

export interface Generation {
  id: GenerationId;
  slot: string;
  number: number;
  birth: Birth;
  seal?: Seal | undefined;
  /** Only without a seal. */
  attempt?: Attempt | undefined;
  /** The other generations that its resources depend on, directly or through plain resources. */
  uses: GenerationId[];
  /** The URNs of its resources that the cloud deletes with it. */
  parts: string[];
  /** The names of the resources that it was sealed with, and no longer has. */
  lost?: string[] | undefined;
  moved?: MovedAddresses | undefined;
  /** Clients may reach it through a cached DNS record for longer than a run waits. */
  lingers?: boolean | undefined;
}

/** All that the core knows of a stack. */
export interface State {
  ledger: Ledger;
  generations: Generation[];
  /** An update or delete was cut short, so the stored state may be behind the cloud. */
  interrupted: boolean;
  /** A reader was replaced, and its old copy has not been deleted. */
  unswept?: boolean | undefined;
}

export type GenerationState =
  "building" | "unverified" | "verified" | "live" | "updating" | "kept" | "retiring" | "tainted" | "lost";

export function slotOf(unit: string, member?: string): string {
  return member === undefined ? unit : `${unit}[${member}]`;
}

export function idOf(slot: string, number: number): GenerationId {
  return `${slot} ${number}`;
}

export function emptyLedger(): Ledger {
  return { slots: {}, renames: [], confirmed: {}, params: {}, watched: {} };
}

/** The unit that a generation belongs to now, after any renames. */
export function currentUnit(ledger: Ledger, birth: Birth): string {
  return ledger.renames.reduce(
    (unit, { from, to, upTo }) =>
      from.unit === unit && from.member === birth.member && birth.number <= upTo ? to : unit,
    birth.unit,
  );
}

/**
 * Joins a ledger with the generations that exist. The ledger can be behind them (a destroy was cut short),
 * and then whatever was verified counts as possibly serving, and the rest as having served.
 */
export function stateFrom(stored: Ledger, generations: Generation[], interrupted: boolean): State {
  const slots: Record<string, SlotRecord> = Object.create(null);
  for (const [slot, record] of Object.entries(stored.slots)) {
    const numbers = generations.filter((generation) => generation.slot === slot).map(({ number }) => number);
    slots[slot] = narrowed(record, numbers);
  }
  for (const { slot, number, birth, seal } of generations) {
    const record = slots[slot] ?? { unit: currentUnit(stored, birth), member: birth.member, last: 0, marks: {} };
    slots[slot] = record;
    record.last = Math.max(record.last, number);
    const { served, retiring, keepUntil } = record.marks[number] ?? {};
    // It served before it was adopted, so it is live whatever becomes of the switch that adopts it.
    const isArriving = record.switching?.to === number && !retiring && keepUntil === undefined;
    if (birth.adopted && (!served || isArriving)) {
      record.live ??= number;
      record.marks[number] = { ...record.marks[number], served: true };
    } else if (!birth.adopted && number > (own(stored.slots, slot)?.last ?? 0)) {
      if (seal) record.switching = { to: number, exposed: [...(record.switching?.exposed ?? []), number] };
      record.marks[number] = { served: true };
    }
  }
  const renames = stored.renames.filter(({ from, upTo }) =>
    generations.some(({ birth }) => birth.member === from.member && birth.number <= upTo),
  );
  return { ledger: withOpenReaders({ ...stored, slots: { ...slots }, renames }), generations, interrupted };
}

/** Forgets what a reader was, once a switch that changed it is final: there is no going back to that. */
export function withOpenReaders(ledger: Ledger): Ledger {
  if (!ledger.readers) return ledger;
  const open = Object.values(ledger.slots).flatMap(({ unit, switching }) => (switching ? unit : []));
  const entries = Object.entries(ledger.readers).filter(([, { units }]) => units.every((unit) => open.includes(unit)));
  return { ...ledger, readers: entries.length > 0 ? Object.fromEntries(entries) : undefined };
}

/** A record without the generations that have been deleted. */
function narrowed({ unit, member, last, live, switching, marks }: SlotRecord, numbers: number[]): SlotRecord {
  const record: SlotRecord = { unit, member, last, live: numbers.find((number) => number === live), marks: {} };
  for (const number of numbers) if (marks[number]) record.marks[number] = marks[number];
  if (switching && numbers.length > 0) {
    record.switching = { ...switching, exposed: switching.exposed.filter((number) => numbers.includes(number)) };
  }
  return record;
}

export function recordOf(state: State, slot: string): SlotRecord | undefined {
  return own(state.ledger.slots, slot);
}

export function marksOf(state: State, generation: Generation): Marks {
  return recordOf(state, generation.slot)?.marks[generation.number] ?? {};
}

export function find(state: State, slot: string, number: number | undefined): Generation | undefined {
  return state.generations.find((generation) => generation.slot === slot && generation.number === number);
}

export function liveIn(state: State, slot: string): Generation | undefined {
  return find(state, slot, recordOf(state, slot)?.live);
}

export function generationsOf(state: State, unit: string): Generation[] {
  return state.generations.filter(({ slot }) => recordOf(state, slot)?.unit === unit);
}

/** The slots of a unit that hold any generation. */
export function slotsOf(state: State, unit: string): string[] {
  return [...new Set(generationsOf(state, unit).map(({ slot }) => slot))];
}

/** The slots in which a switch has begun, and is neither final nor undone. */
export function openSlots({ ledger }: Pick<State, "ledger">): string[] {
  return Object.keys(ledger.slots).filter((slot) => ledger.slots[slot]?.switching);
}

export function unitsOf(state: State): string[] {
  return [...new Set(state.generations.map(({ slot }) => recordOf(state, slot)?.unit ?? slot))];
}

export function mayBeServing(state: State, { slot, number }: Generation): boolean {
  const record = recordOf(state, slot);
  return record?.live === number || (record?.switching?.exposed.includes(number) ?? false);
}

/** It is verified and has not been touched since, so readers can move to it with no build. */
export function isIntact(state: State, generation: Generation | undefined): generation is Generation & { seal: Seal } {
  if (!generation?.seal || generation.lost) return false;
  const { updating, retiring } = marksOf(state, generation);
  return !updating && !retiring;
}

/** Readers that were on their way to it may go on. A member that was returning from an update in place had been verified. */
export function canArrive(state: State, generation: Generation | undefined): boolean {
  if (!generation?.seal || generation.lost) return false;
  const { updating, resealed, retiring, rejected } = marksOf(state, generation);
  return !retiring && !rejected && (!updating || (resealed === true && generation.birth.member !== undefined));
}

/** The newest generation that needs no build to go live. */
export function candidateIn(state: State, slot: string): Generation | undefined {
  return state.generations
    .filter((generation) => generation.slot === slot && isCandidate(state, generation))
    .sort((a, b) => b.number - a.number)[0];
}

function isCandidate(state: State, generation: Generation): boolean {
  return ["verified", "unverified"].includes(stateOf(state, generation));
}

/** The generation that `rollback` returns to. */
export function previousIn(state: State, slot: string): Generation | undefined {
  return state.generations.find(
    (generation) =>
      generation.slot === slot &&
      stateOf(state, generation) === "kept" &&
      (marksOf(state, generation).keepUntil ?? 0) > 0,
  );
}

/** One that is not provisioned reads as tainted: only a run in progress can know that it is still building. */
export function stateOf(state: State, generation: Generation): GenerationState {
  const marks = marksOf(state, generation);
  const live = recordOf(state, generation.slot)?.live;
  if (marks.retiring && marks.served) return "retiring";
  if (live === generation.number) return marks.updating ? "updating" : generation.lost ? "lost" : "live";
  const isUntouched = !(marks.failed || marks.rejected || marks.retiring || marks.served || marks.joined !== undefined);
  if (generation.attempt?.complete && isUntouched && generation.number > (live ?? 0)) return "unverified";
  if (!generation.seal || marks.rejected || marks.retiring) return "tainted";
  if (generation.lost) return "lost";
  return generation.number > (live ?? 0) && marks.keepUntil === undefined ? "verified" : "kept";
}

/** The roots, with all that they use among the given generations. */
export function withUsed(generations: Generation[], roots: Generation[]): Set<GenerationId> {
  const byId = new Map(generations.map((generation) => [generation.id, generation]));
  const found = new Set(roots.map(({ id }) => id));
  for (const id of found) for (const used of byId.get(id)?.uses ?? []) found.add(used);
  return found;
}
