// What the core tells the user's program, and hears from it.
import { type MovedAddresses, translated } from "./addresses";
import type { Json } from "./data";
import type { Declaration } from "./goal";
import { type BuildOrder, type Pass, slotOrders } from "./pass";
import type { Attempt, Birth, Fingerprint, Predecessor, Seal } from "./records";
import type { Scope, Setting } from "./scope/scope";
import { outputsByUnit, type Served, servedOf } from "./served";
import { lastShown } from "./settle";
import type { Stored } from "./stack/stored";
import { find, type Generation, liveIn, marksOf, type State } from "./state";

export interface BuildDirective extends Omit<BuildOrder, "mode"> {
  mode: Exclude<BuildOrder["mode"], "replay">;
  /** Present if the generation exists. */
  stored?: { urn: string; birth: Birth; seal?: Seal | undefined; attempt?: Attempt | undefined } | undefined;
  /** For a new generation: the one that it is to replace. */
  previous?: Predecessor | undefined;
  /** It does not start before `release`. */
  waits?: boolean | undefined;
  /** An earlier in-place update was cut short, or a resource is made anew, so every provision step runs. */
  dirty?: boolean | undefined;
  /** The build sees its resources' sealed addresses. Steps that run must get today's. */
  moved?: MovedAddresses | undefined;
}

/** Has the program build a generation that exists as it is, with no step. */
export function asStored(stored: Stored, generation: Generation): BuildDirective {
  const { number, birth, seal, attempt, moved } = generation;
  const { urn } = stored.placementOf(generation);
  return { mode: "same", number, reason: birth.reason, why: birth.why, stored: { urn, birth, seal, attempt }, moved };
}

/** The generation that a slot's readers are on, unless the cloud has lost it. */
function predecessorIn(stored: Stored, state: State, slot: string): Predecessor | undefined {
  const serving = [find(state, slot, lastShown(state, slot).serve), liveIn(state, slot)];
  const generation = serving.find((each) => each?.seal && !each.lost);
  if (!generation) return undefined;
  const addresses = stored.placementOf(generation).contents.flatMap((each) => Object.values(each.addresses));
  return {
    number: generation.number,
    outputs: servedOf(state.ledger, generation).outputs,
    addresses: translated(addresses, generation.moved),
  };
}

/** What the program is told of a pass before it loads. */
export interface PassDirective {
  kind: Pass["kind"];
  builds: Record<string, BuildDirective>;
  /** The slots that a forward pass expects. */
  planned: string[];
  /** By unit: the outputs of the generations that exist and are not built in this pass. */
  existing: Record<string, Json[]>;
  params: Record<string, Json>;
}

export function directiveFor({ pass, state, stored }: Setting, { held, removed, replayed }: Scope): PassDirective {
  const builds = Object.fromEntries(replayed.map((generation) => [generation.slot, asStored(stored, generation)]));
  for (const { slots, health } of pass.units) {
    for (const { slot, build } of slots) {
      if (!build || build.mode === "replay") continue;
      const existing = find(state, slot, build.number);
      const { updating, resealed } = existing ? marksOf(state, existing) : {};
      builds[slot] = {
        ...(existing && asStored(stored, existing)),
        ...build,
        mode: build.mode,
        previous: existing ? undefined : predecessorIn(stored, state, slot),
        waits: health?.gates && build.mode !== "same",
        dirty: (updating && !resealed) || existing?.lost !== undefined,
      };
    }
  }
  // A generation that has served keeps its place in allow-lists until it has retired.
  const others = [...held, ...removed.filter((generation) => marksOf(state, generation).served)];
  return {
    kind: pass.kind,
    builds,
    planned: slotOrders(pass).map(({ slot }) => slot),
    existing: outputsByUnit(
      state,
      others.filter((generation) => !replayed.includes(generation)),
    ),
    params: pass.ledger.params,
  };
}

export interface Declared extends Declaration {
  where: string | undefined;
}

/** A build that is ready, as its seal would record it. */
export interface Draft {
  seal: Seal;
  /** For a generation with an attempt: the fingerprint of as many provision steps as that passed. */
  attempted?: Fingerprint | undefined;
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
