// Remembers the release that a rollback leaves, so that a plan can tell when it would bring that back.
import { own } from "./data";
import { mark } from "./ledger";
import { comparableDigests } from "./planning/differences";
import type { Fingerprint, Ledger, SealedResource } from "./records";
import { find, type Generation, idOf, liveIn, marksOf, recordOf, type State } from "./state";

/** What a generation is built from. */
export interface Release {
  fingerprint: Fingerprint;
  resources?: Pick<SealedResource, "name" | "declared">[] | undefined;
}

/** By path: the digests that `other` has where it differs from `base`. One that it lacks is empty. */
function departures(base: Release, other: Release): Record<string, string> {
  const ofResources = ({ resources = [] }: Release): [string, string][] =>
    (base.resources && other.resources ? resources : []).flatMap(({ name, declared = {} }) =>
      Object.entries(declared).map(([key, sum]): [string, string] => [`${name}.${key}`, sum]),
    );
  const [first, second] = comparableDigests(base.fingerprint, other.fingerprint);
  const was = { ...first, ...Object.fromEntries(ofResources(base)) };
  const is = { ...second, ...Object.fromEntries(ofResources(other)) };
  const paths = Object.keys({ ...was, ...is }).filter((path) => own(was, path) !== own(is, path));
  return Object.fromEntries(paths.map((path) => [path, own(is, path) ?? ""]));
}

/** The ledger of a rollback that returns each of these slots to the generation of that number. */
export function withRollback(state: State, targets: Record<string, number>): Ledger {
  let { ledger } = state;
  for (const [slot, to] of Object.entries(targets)) {
    const { switching, live } = recordOf(state, slot) ?? {};
    const left = find(state, slot, switching?.exposed.findLast((number) => number !== to) ?? live);
    const target = find(state, slot, to);
    if (!left?.seal || !target?.seal || left === target) continue;
    const { source } = left.seal.updatedBy ?? left.birth.origin ?? {};
    ledger = mark(ledger, slot, to, {
      left: { number: left.number, source, digests: departures(target.seal, left.seal) },
    });
  }
  return { ...ledger, rolledBack: [...new Set([...(ledger.rolledBack ?? []), ...Object.keys(targets)])] };
}

/** `changing` has, by slot, what the program describes where that is not the live generation. */
export function rollbackWarnings(state: State, changing: Map<string, Release>): string[] {
  const [sure, likely]: [string[], string[]] = [[], []];
  for (const [slot, release] of changing) {
    const live: Generation | undefined = liveIn(state, slot);
    const left = live && marksOf(state, live).left;
    if (!left || !live.seal) continue;
    const changes = Object.entries(departures(live.seal, release));
    if (changes.length === 0) continue;
    // A value that is made from `gen.name` or an address differs in each generation, so a mismatch proves no edit.
    if (changes.every(([path, sum]) => own(left.digests, path) === sum)) sure.push(idOf(slot, left.number));
    else if (state.ledger.rolledBack?.includes(slot)) likely.push(idOf(slot, left.number));
  }
  const warning = (ids: string[], text: string): string[] =>
    ids.length > 0 ? [`A rollback left ${ids.join(", ")}. ${text}`] : [];
  return [
    ...warning(sure, "The program still describes the release that was left, and this plan deploys it again."),
    ...warning(likely, "Unless you have mended it since, the program still describes the release that was left."),
  ];
}
