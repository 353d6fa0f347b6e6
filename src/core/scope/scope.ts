// What one pass may touch, as URNs: what is targeted, what is held, and what may be deleted.
import type { Json } from "../data";
import { type BuildOrder, type Pass, type SlotOrder, slotOrders } from "../pass";
import type { Preview } from "../planning/request";
import { hasDeleteHooks, needsOf, readsOf } from "../stack/checkpoint";
import { isTelling, mentions, wordsIn } from "../stack/mentions";
import { type Stored, typeOfGeneration } from "../stack/stored";
import { mainStep } from "../stack/update";
import { generationType, isPlain } from "../stack/urn";
import { find, type Generation, type GenerationId, generationsOf, idOf, marksOf, recordOf, type State } from "../state";
import type { Targets } from "./patterns";

/** What the passes of one run learn of the program's plain resources, by URN. */
export class Lessons {
  /** What the program declared for each when the engine last took it as it was. */
  readonly applied = new Map<string, Record<string, Json>>();
  /** A pass left them out, and then the program declared them. */
  readonly missed = new Set<string>();
  /** For a pass that runs again so that it can delete: its switches, what its last try applied, and what that could not delete. */
  retry: { switches: string; applied: Set<string>; undeclared: Set<string> } | undefined;
  /** What each reader that can change its server's address was last sent. */
  readonly readdressing = new Map<string, string>();
  /** Something has changed, so the program may declare what the preview could not see. */
  hasActed = false;

  /** `edits`: for a rollback, the properties that the program has changed in an `apply`, all of a resource that it has added, and none of one that it has dropped. */
  constructor(readonly edits = new Map<string, string[]>()) {}
}

export interface Setting {
  pass: Pass;
  state: State;
  stored: Stored;
  /** The preview behind the plan that was approved. */
  preview: Preview | undefined;
  lessons: Lessons;
}

export interface Scope {
  held: Generation[];
  removed: Generation[];
  /** By type: the generations whose resources go to the engine. */
  built: Map<string, { id: GenerationId; mode: BuildOrder["mode"] }>;
  /** Their `build` runs for what it does in the program, such as declaring hooks. It is answered from the checkpoint. */
  replayed: Generation[];
  /** The generations that readers are being taken off, and the words that would show that one is still on them. */
  leaving: Generation[];
  traces: string[];
  /** Whether these inputs name only members that stay as they are while others of their fleet switch. */
  namesOnlyResting(inputs: Record<string, Json>): boolean;
  /** The readers of the units that switch, each with one of those units. */
  readers: Map<string, string>;
  /** The readers that a rollback makes anew, because they went with a server that the cloud has lost, and those that read them. */
  vanished: Set<string>;
  /** The plain resources that the pass is meant to apply or move. The patterns may match more. */
  wants(urn: string): boolean;
  /** The plain resources that the plan would delete, and that stay for now. */
  spared: Set<string>;
  /** The plain resources that go if the program does not declare them. `urgent` ones carry traffic to `leaving`. */
  deletable: Set<string>;
  urgent: Set<string>;
  /** What the plan deletes and nothing that stays needs. It goes ahead of its turn if no pattern can leave it out. */
  expendable: Set<string>;
  /** Whether the copy that a plain resource leaves when it is replaced must stay. `now`: this pass has replaced it. */
  keepsOldCopy(urn: string, now: boolean): boolean;
  /** By new URN: the old one, of each resource that the plan renames. */
  renames: Map<string, string>;
  /** Absent if the pass is an ordinary update of everything. */
  targets: Targets | undefined;
}

/** The part that is the same for both kinds of pass. */
export type Shared = Omit<Scope, "wants" | "spared" | "deletable" | "expendable" | "urgent" | "targets">;

export function sharedPart(setting: Setting): Shared {
  const { pass, state, stored, preview } = setting;
  const orders = slotOrders(pass);
  // In a destroy, this pass only retires. The deletes come after it, readers first.
  const isDestroy = pass.purpose === "destroy";
  const held = state.generations.filter(({ id }) => isDestroy || pass.hold.includes(id));
  const removed = state.generations.filter(({ id }) => !isDestroy && pass.remove.includes(id));
  const built: Scope["built"] = new Map();
  const replayed = new Map<string, Generation>();
  for (const generation of removed)
    if (stored.placementOf(generation).resources.some(hasDeleteHooks)) replayed.set(generation.slot, generation);
  for (const { slot, build } of orders) {
    if (!build) continue;
    const existing = find(state, slot, build.number);
    replayed.delete(slot);
    if (build.mode === "replay" && existing) replayed.set(slot, existing);
    else {
      const type = existing ? typeOfGeneration(existing) : generationType(slot, build.number);
      built.set(type, { id: idOf(slot, build.number), mode: build.mode });
    }
  }

  const switching = orders.filter(({ switches }) => switches);
  const isShown = ({ slot, number }: Generation): boolean =>
    switching.some((order) => order.slot === slot && (order.serve === number || order.trial === number));
  const around = state.generations.filter(({ slot }) => switching.some((order) => order.slot === slot));
  const leaving = around.filter((generation) => !isShown(generation) && marksOf(state, generation).served);
  const wordsOf = (generation: Generation): string[] => [
    ...stored.identityOf(generation),
    ...wordsIn(generation.seal?.outputs).filter(isTelling),
  ];
  const staying = new Set(
    state.generations
      .filter(
        (each) =>
          isShown(each) || (isResting(state, each, switching) && recordOf(state, each.slot)?.live === each.number),
      )
      .flatMap(wordsOf),
  );
  const readers = readersOf(setting, [...new Set(switching.map(({ unit }) => unit))]);

  const needed = stored.checkpoint.withDependencies(stored.urnsOf(held));
  const restorable = new Set([
    ...[...readers.keys()].flatMap((urn) =>
      Object.values(readsOf(stored.checkpoint.get(urn) ?? { urn, type: "" })).flat(),
    ),
    ...Object.values(state.ledger.readers ?? {}).flatMap(({ reads = {} }) =>
      Object.values(reads)
        .flat()
        .map((each) => stored.absolute(each)),
    ),
  ]);
  const isReader = (urn: string): boolean =>
    readers.has(urn) || stored.readersOf(state.generations).includes(urn) || stored.sweepable().includes(urn);
  const renames = new Map<string, string>();
  for (const [urn, steps] of preview?.steps ?? []) {
    const former = mainStep(steps)?.old?.urn;
    if (former && former !== urn && stored.checkpoint.get(former)) renames.set(urn, former);
  }
  const bereft =
    pass.purpose === "rollback"
      ? leaving.filter(({ lost }) => lost).map(({ slot }) => recordOf(state, slot)?.unit)
      : [];
  const isCutOff = (urn: string): boolean => !stored.checkpoint.get(urn) || stored.unlinked().includes(urn);
  const vanished = new Set(
    [...readers].flatMap(([urn, unit]) => (bereft.includes(unit) && isCutOff(renames.get(urn) ?? urn) ? urn : [])),
  );

  return {
    ...{ held, removed, built, leaving, readers, vanished, renames },
    replayed: [...replayed.values()],
    traces: leaving.flatMap(wordsOf).filter((word) => !staying.has(word)),
    namesOnlyResting(inputs): boolean {
      const names = (test: (each: Generation) => boolean): boolean =>
        mentions(
          inputs,
          state.generations
            .filter(test)
            .flatMap((each) => stored.identityOf(each))
            .filter(isTelling),
        );
      return names((each) => isResting(state, each, switching)) && !names((each) => around.includes(each));
    },
    keepsOldCopy(urn, now): boolean {
      const known = renames.get(urn) ?? urn;
      if (restorable.has(known) && !isReader(urn) && !isReader(known)) return true;
      return needed.has(known) && (now || stored.useOldCopy(held, known));
    },
  };
}

/** It is another member of a fleet that switches, and stays where it is. */
function isResting(state: State, { slot }: Generation, switching: SlotOrder[]): boolean {
  const record = recordOf(state, slot);
  return switching.some(({ unit }) => unit === record?.unit) && switching.every((order) => order.slot !== slot);
}

/** The plain resources that read these units: in the stack, in the plan, or before a switch that is open. */
export function readersOf(
  { state, stored, preview }: Omit<Setting, "pass" | "lessons">,
  units: string[],
): Map<string, string> {
  const readers = new Map<string, string>();
  const former = Object.entries(state.ledger.readers ?? {});
  for (const unit of units) {
    const urns = [
      ...stored.readersOf(generationsOf(state, unit)),
      ...stored.naming(stored.unlinked(), generationsOf(state, unit)),
      ...(preview?.readers.get(unit) ?? []),
      ...former.flatMap(([relative, entry]) => (entry.units.includes(unit) ? stored.absolute(relative) : [])),
    ];
    for (const urn of urns) readers.set(urn, unit);
  }
  return readers;
}

/** The resources that an `apply` declared for a generation which readers are leaving, and what hangs on those. */
export function urgentIn({ stored }: Setting, { readers, traces }: Shared, inApply: Set<string>): Set<string> {
  const { checkpoint } = stored;
  const pointing = [...inApply].filter((urn) => readers.has(urn) && mentions(checkpoint.get(urn)?.inputs, traces));
  return checkpoint.withDependents(pointing, (urn) => inApply.has(urn));
}

/**
 * An update that ends well deletes the old copy of every resource that it targets, and refuses to end if it targets
 * something that such a copy depends on. So where a copy must stay, all of that is left out, once it has been applied.
 */
export function pinnedIn(
  { stored, lessons }: Setting,
  { keepsOldCopy }: Shared,
  isDue: (urn: string) => boolean,
): string[] {
  const { checkpoint } = stored;
  const kept = checkpoint.oldCopies.filter(
    ({ urn }) => isPlain(urn) && (keepsOldCopy(urn, false) || lessons.retry?.undeclared.has(urn)),
  );
  const pinned = [...checkpoint.withDependencies(kept.flatMap(needsOf)), ...kept.map(({ urn }) => urn)].filter(isPlain);
  return pinned.some(isDue) ? [] : pinned;
}

/** A `*` in a name takes in its neighbours, so a pass that runs again to delete leaves such a resource out if it can. */
export function appliedWildcards({ stored, lessons }: Setting): string[] {
  const isDone = (urn: string): boolean => stored.checkpoint.oldCopies.every((copy) => copy.urn !== urn);
  return [...(lessons.retry?.applied ?? [])].filter(
    (urn) => urn.includes("*") && isPlain(urn) && stored.checkpoint.get(urn) && isDone(urn),
  );
}
