import { mentions } from "../stack/mentions";
import { mainStep } from "../stack/update";
import { isPlain, isUnit, typeOf } from "../stack/urn";
import { exactly, Targets } from "./patterns";
import { appliedWildcards, pinnedIn, readersOf, type Scope, type Setting, type Shared, urgentIn } from "./scope";

/** With no preview, nothing says which fields the program reads. A repeat then adds and drops nothing that an `apply` declares. */
export function isBlindRepeat({ pass, preview }: Setting): boolean {
  return pass.purpose === "repeat" && !preview;
}

export function settleScope(setting: Setting, shared: Shared, patterns: string[]): Scope {
  const { pass, stored, preview, lessons } = setting;
  const { checkpoint } = stored;
  const { held, removed, readers, renames, leaving } = shared;
  const inApply = stored.declaredInApply();
  const switching = pass.units.filter(({ slots }) => slots.some((order) => order.switches)).map(({ name }) => name);
  const current = new Set(readersOf({ ...setting, preview: undefined }, switching).keys());
  // A resource that the plan was to delete, and that still reads nothing of the unit, has no part in its switch.
  const { generations } = setting.state;
  const reading = new Set([...stored.readersOf(generations), ...stored.naming(stored.unlinked(), generations)]);
  const isBystander = (urn: string): boolean =>
    mainStep(preview?.steps.get(urn))?.op === "delete" && checkpoint.get(urn) !== undefined && !reading.has(urn);
  // A refresh that finds one reader gone also drops the dependencies on it, so the stack no longer shows what read it.
  const orphans = [...readers.keys()].filter((urn) => mentions(checkpoint.get(urn)?.inputs, shared.traces));
  // A unit that follows by an update in place may have been renamed, and its generation then needs the new component.
  const newParents = [...(preview?.registrations.values() ?? [])]
    .flatMap(({ urn, needs }) => (shared.built.has(typeOf(urn)) ? needs : []))
    .filter((urn) => isUnit(urn) && !checkpoint.get(urn));
  const moved = new Set([
    ...(pass.purpose === "sweep" ? stored.sweepable() : []),
    ...[...current, ...orphans].filter((urn) => !isBystander(urn)),
    ...shared.vanished,
    ...newParents,
    ...stored.readersOf(removed),
    ...[...lessons.missed].filter((urn) => switching.length > 0 && !checkpoint.get(urn)),
  ]);
  for (const [urn, former] of renames) if (moved.has(urn) || moved.has(former)) moved.add(urn).add(former);
  const isDue = (urn: string): boolean => moved.has(urn) && !lessons.retry?.applied.has(urn);
  for (const urn of [
    ...pinnedIn(setting, shared, isDue),
    ...(lessons.retry?.undeclared ?? []),
    ...appliedWildcards(setting),
  ])
    moved.delete(urn);

  const behind = stored
    .readersOf([...leaving, ...removed])
    .filter((urn) => inApply.has(urn) && !isBlindRepeat(setting) && lessons.edits.get(urn)?.length !== 0);
  const dropped = pass.underPlan
    ? [...(preview?.steps ?? [])].flatMap(([urn, steps]) =>
        isPlain(urn) && mainStep(steps)?.op === "delete" ? urn : [],
      )
    : [];
  // A reader that the plan deletes cannot be moved off a generation that goes, nor be kept without its old copy.
  const isInTheWay = (urn: string): boolean =>
    moved.has(urn) &&
    pass.purpose !== "repeat" &&
    (switching.length === 0 || mentions(checkpoint.get(urn)?.inputs, shared.traces));
  const inTheWay = dropped
    .filter(isInTheWay)
    .map((urn) => [...checkpoint.withDependents([urn])])
    .filter((urns) => urns.every((urn) => dropped.includes(urn)))
    .flat();
  for (const urn of inTheWay) moved.add(urn);
  const needed = checkpoint.withDependencies(stored.urnsOf(held));
  return {
    ...shared,
    readers: new Map([...readers].filter(([urn]) => moved.has(urn))),
    wants: (urn) => moved.has(urn),
    spared: new Set(),
    deletable: new Set([...behind, ...inTheWay].filter((urn) => !needed.has(urn))),
    expendable: new Set(dropped.filter((urn) => !needed.has(urn))),
    urgent: urgentIn(setting, shared, inApply),
    targets: new Targets([...patterns, ...[...moved].map(exactly)]),
  };
}
