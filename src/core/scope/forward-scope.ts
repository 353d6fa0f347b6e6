import { slotOrders } from "../pass";
import { isChange, mainStep } from "../stack/update";
import { isDefaultProvider, isPlain, isUnit, typeOf, types } from "../stack/urn";
import { recordOf } from "../state";
import { allBut, exactly, Targets } from "./patterns";
import { appliedWildcards, pinnedIn, readersOf, type Scope, type Setting, type Shared, urgentIn } from "./scope";

/** The plain resources that a forward pass leaves as they are. */
function asideIn(setting: Setting): string[] {
  const { pass, state } = setting;
  const named = (isAside: boolean): string[] =>
    pass.units.filter(({ aside }) => Boolean(aside) === isAside).map(({ name }) => name);
  const resting = [...readersOf(setting, named(true)).keys()];
  // A unit's first switch remembers whatever might turn out to read it, and some of that reads only other units.
  const unremembered = { ...setting, state: { ...state, ledger: { ...state.ledger, readers: undefined } } };
  const [own, others] = resting.length > 0 ? [true, false].map((each) => readersOf(unremembered, named(each))) : [];
  const readers = resting.filter((urn) => own?.has(urn) || (!others?.has(urn) && setting.stored.checkpoint.get(urn)));
  return [...readers, ...(pass.aside ?? [])].filter((urn) => !pass.only?.includes(urn));
}

export function forwardScope(setting: Setting, shared: Shared, patterns: string[]): Scope {
  const { pass, stored, preview, lessons } = setting;
  const { checkpoint } = stored;
  const { held, removed, readers } = shared;
  const stepOf = (urn: string): ReturnType<typeof mainStep> => mainStep(preview?.steps.get(urn));
  const inApply = stored.declaredInApply();
  const plain = checkpoint.resources
    .map(({ urn }) => urn)
    .filter((urn) => isPlain(urn) && typeOf(urn) !== types.ledger);
  // What the plan does not know was made by an earlier pass, in an `apply` that the preview could not run.
  const dropped = plain.filter((urn) => {
    const op = stepOf(urn)?.op;
    return !isDefaultProvider(urn) && (op === "delete" || op === "discard" || (op === undefined && inApply.has(urn)));
  });

  const switches = slotOrders(pass).some((order) => order.switches);
  const aside = asideIn(setting);
  const isDue = (urn: string): boolean =>
    !lessons.retry?.applied.has(urn) &&
    !dropped.includes(urn) &&
    !isDefaultProvider(urn) &&
    (readers.has(urn) || (isChange(stepOf(urn)) && stepOf(urn)?.op !== "delete-replaced" && !lessons.applied.has(urn)));
  // The plan knows a resource that it renames by the new name.
  const planned = (urn: string): string => [...shared.renames].find(([, former]) => former === urn)?.[0] ?? urn;
  const pinned = pinnedIn(setting, shared, (urn) => isDue(planned(urn)));
  // A gate opens only on a generation that is held in full, and nothing else need be until the update ends.
  const shown = held.filter(({ slot, number }) =>
    slotOrders(pass).some((order) => order.slot === slot && (order.serve === number || order.trial === number)),
  );
  const waiting = [...(lessons.retry?.undeclared ?? [])];
  const standing = [...stored.urnsOf(switches && !lessons.retry ? shown : held), ...aside, ...pinned, ...waiting];
  const parents = held.flatMap((each) => checkpoint.get(stored.placementOf(each).urn)?.parent ?? []);
  const needed = checkpoint.withDependencies([...standing, ...parents]);
  const isDeclared = (urn: string): boolean =>
    lessons.missed.has(urn) || (lessons.applied.has(urn) && !inApply.has(urn));
  const spared = new Set(
    dropped.filter(
      (urn) => needed.has(urn) && !isDeclared(urn) && !(switches && inApply.has(urn) && !waiting.includes(urn)),
    ),
  );
  const untouched = new Set([...spared, ...aside, ...pinned, ...waiting, ...appliedWildcards(setting)]);
  for (const [urn, former] of shared.renames)
    if (untouched.has(urn) || untouched.has(former)) untouched.add(urn).add(former);

  const urgent = urgentIn(setting, shared, inApply);
  const inUse = checkpoint.withDependencies([...stored.urnsOf(held), ...untouched]);
  const behind = [
    ...stored.readersOf(removed),
    ...readersOf(setting, pass.drops ?? []).keys(),
    ...stored.naming(
      dropped,
      setting.state.generations.filter(({ slot }) => pass.drops?.includes(recordOf(setting.state, slot)?.unit ?? slot)),
    ),
  ];
  const due = [...urgent, ...behind.filter((urn) => dropped.includes(urn))];
  const going = pass.last ? dropped : due;
  const known = [
    ...plain,
    ...[...(preview?.steps.keys() ?? [])].filter((urn) => stepOf(urn)?.new),
    ...lessons.missed,
  ].filter((urn) => isPlain(urn) && !untouched.has(urn));
  if (pass.only) {
    const chosen = pass.only
      .flatMap((urn) => [urn, shared.renames.get(urn) ?? urn])
      .filter((urn) => !untouched.has(urn));
    return {
      ...{ ...shared, spared, urgent, expendable: new Set() },
      wants: (urn) => chosen.includes(urn),
      deletable: new Set(dropped.filter((urn) => chosen.includes(urn) && !inUse.has(urn))),
      targets: new Targets([...patterns, ...new Set(chosen.map(exactly))]),
    };
  }
  const outside = [...stored.urnsOf(held), ...untouched];
  const relied = checkpoint.withDependencies([
    ...stored.urnsOf(held),
    ...[...untouched].filter((urn) => !dropped.includes(urn)),
  ]);
  return {
    ...shared,
    wants: (urn) => !untouched.has(urn),
    spared,
    deletable: new Set(going.filter((urn) => !inUse.has(urn))),
    expendable: new Set(dropped.filter((urn) => !relied.has(urn))),
    urgent,
    targets:
      outside.length > 0
        ? new Targets([...patterns, ...allBut(outside, known)], [...untouched].filter(isUnit))
        : undefined,
  };
}
