// The ledger's transitions. Each returns a new ledger.
import { mapValues, own } from "./data";
import type { Ledger, Marks, Showing, SlotRecord } from "./records";
import { isTelling, mentions } from "./stack/mentions";
import { idOf, type State, slotOf, withOpenReaders } from "./state";

export interface Place {
  slot: string;
  unit: string;
  member?: string | undefined;
}

function change(ledger: Ledger, slot: string, edit: (record: SlotRecord) => Partial<SlotRecord>): Ledger {
  const record = own(ledger.slots, slot);
  if (!record) throw new Error(`The ledger has no slot ${slot}.`);
  return { ...ledger, slots: { ...ledger.slots, [slot]: { ...record, ...edit(record) } } };
}

export function mark(ledger: Ledger, slot: string, number: number, marks: Marks): Ledger {
  return change(ledger, slot, (record) => ({
    marks: { ...record.marks, [number]: { ...record.marks[number], ...marks } },
  }));
}

export function allocate(ledger: Ledger, { slot, unit, member }: Place, number: number): Ledger {
  const record = own(ledger.slots, slot) ?? { unit, member, marks: {} };
  return { ...ledger, slots: { ...ledger.slots, [slot]: { ...record, last: number } } };
}

/** Written before activate steps run: from here on, going back must activate the live generation again. */
export function beginSwitch(ledger: Ledger, slot: string, to: number | undefined, back?: boolean): Ledger {
  return change(ledger, slot, ({ switching }) => ({
    switching: { exposed: [], ...switching, to, opened: false, back: back || undefined },
  }));
}

/** Written before a hand-over step runs: from here on, the slot's work may stand still. */
export function pause(ledger: Ledger, slot: string): Ledger {
  return change(ledger, slot, ({ switching }) => ({ switching: { exposed: [], ...switching, paused: true } }));
}

/** Written before the gate opens: from here on, readers may be on what it shows. */
export function expose(ledger: Ledger, slot: string, shown: Showing, drained?: boolean): Ledger {
  const to = shown.trial ?? shown.serve;
  const opened = change(ledger, slot, ({ switching }) => {
    const earlier = switching?.exposed.filter((number) => number !== to) ?? [];
    return {
      switching: {
        to,
        shown,
        opened: true,
        back: switching?.back,
        paused: switching?.paused,
        drained: drained || undefined,
        exposed: to === undefined ? earlier : [...earlier, to],
      },
    };
  });
  return to === undefined ? opened : mark(opened, slot, to, { served: true });
}

/**
 * The live generation is going with no successor. Readers may stay on it until they are deleted themselves. One that
 * `staysLive` keeps its place until it is deleted, in an open switch, so that a later `up` can put it back to work.
 */
export function vacate(ledger: Ledger, slot: string, staysLive: boolean): Ledger {
  // There is no going back to a generation that retires.
  const { unit = slot } = own(ledger.slots, slot) ?? {};
  const others = Object.entries(ledger.readers ?? {}).filter(([, { units }]) => !units.includes(unit));
  return change(
    { ...ledger, readers: others.length > 0 ? Object.fromEntries(others) : undefined },
    slot,
    ({ live, switching }) => ({
      live: staysLive ? live : undefined,
      switching: { exposed: [...new Set([staysLive ? [] : (live ?? []), switching?.exposed ?? []].flat())] },
    }),
  );
}

/** Forgets each reader that going back would put on a generation which these words name. */
export function withoutReadersOf(ledger: Ledger, words: string[]): Ledger {
  const all = Object.entries(ledger.readers ?? {});
  const others = all.filter(([, { inputs }]) => !mentions(inputs, words.filter(isTelling)));
  if (others.length === all.length) return ledger;
  return { ...ledger, readers: others.length > 0 ? Object.fromEntries(others) : undefined };
}

/**
 * Written once every reader is on `live`. With `keepUntil`, the generation that it follows stays until then.
 * One that was kept before goes, unless `keepsOlder`.
 */
export function commit(
  ledger: Ledger,
  slot: string,
  live: number | undefined,
  keepUntil?: number,
  keepsOlder?: boolean,
): Ledger {
  const committed = change(ledger, slot, (record) => {
    if (record.live === live) return { switching: undefined };
    // The one that was live gets a time even with no `keepPrevious`, so that it never reads as a candidate.
    const marks = mapValues(record.marks, (entry, key): Marks => {
      if (Number(key) === live) return { ...entry, keepUntil: undefined };
      if (Number(key) === record.live) return { ...entry, keepUntil: keepUntil ?? 0 };
      return entry.keepUntil === undefined || keepsOlder ? entry : { ...entry, keepUntil: 0 };
    });
    return { live, switching: undefined, marks };
  });
  return withOpenReaders(committed);
}

/** Moves a slot's generations to another unit name. The old name keeps its counter, so no number is used twice. */
export function renamed(state: State, from: string, unit: string): State {
  const record = own(state.ledger.slots, from);
  if (!record) return state;
  const slot = slotOf(unit, record.member);
  const ids = new Map(state.generations.filter((g) => g.slot === from).map((g) => [g.id, idOf(slot, g.number)]));
  const { slots, renames, confirmed, readers } = state.ledger;
  return {
    ...state,
    ledger: {
      ...state.ledger,
      slots: {
        ...slots,
        [from]: { unit: record.unit, member: record.member, last: record.last, marks: {} },
        [slot]: { ...record, unit, last: Math.max(record.last, own(slots, slot)?.last ?? 0) },
      },
      renames: [...renames, { from: { unit: record.unit, member: record.member }, to: unit, upTo: record.last }],
      readers:
        readers &&
        mapValues(readers, (entry) => ({
          ...entry,
          units: entry.units.map((name) => (name === record.unit ? unit : name)),
        })),
      confirmed: { ...confirmed, [unit]: own(confirmed, record.unit) ?? {} },
    },
    generations: state.generations.map((generation) => ({
      ...generation,
      id: ids.get(generation.id) ?? generation.id,
      slot: generation.slot === from ? slot : generation.slot,
      uses: generation.uses.map((id) => ids.get(id) ?? id),
    })),
  };
}
