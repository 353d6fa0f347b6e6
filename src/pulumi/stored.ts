// Reads changeover's own records out of a checkpoint.

import type { Ledger } from "../core/records";
import { generationType, generationTypeOf, isGenerationType, nameOf, types } from "../core/stack/urn";
import { plain } from "../core/stack/values";
import { currentUnit, emptyLedger, type Generation, idOf, type State, slotOf, stateFrom } from "../core/state";
import { birthSchema, decode, ledgerSchema, sealSchema } from "../format/decode";
import type { Checkpoint, StoredResource } from "./checkpoint";

/** Where a generation is in the checkpoint. */
export interface Placement {
  type: string;
  urn: string;
  seal: StoredResource | undefined;
  /** All that is under it, and itself. */
  resources: StoredResource[];
}

export function typeOfGeneration({ birth }: Pick<Generation, "birth">): string {
  return generationType(slotOf(birth.unit, birth.member), birth.number);
}

export function recordIn(resource: StoredResource): unknown {
  return plain(resource.inputs?.record ?? null);
}

export class Stored {
  readonly state: State;
  /** The newest copy of the ledger: its number, and its text. */
  readonly newest: { sequence: number; text: unknown };
  private readonly placements = new Map<string, Placement>();

  /** `counters` are the highest numbers given out before the stack was last destroyed. */
  constructor(
    readonly checkpoint: Checkpoint,
    counters: Ledger["slots"],
  ) {
    const copy = checkpoint.resources
      .filter(({ type }) => type === types.ledger)
      .sort((a, b) => Number(nameOf(b.urn)) - Number(nameOf(a.urn)))[0];
    this.newest = { sequence: copy ? Number(nameOf(copy.urn)) || 0 : 0, text: copy && recordIn(copy) };
    const ledger = copy ? decode(ledgerSchema, this.newest.text, copy.urn) : emptyLedger();

    const roots = checkpoint.resources.filter(({ type }) => isGenerationType(type));
    for (const { type, urn } of roots) this.placements.set(type, { type, urn, seal: undefined, resources: [] });
    for (const resource of checkpoint.resources) {
      const placement = this.placements.get(generationTypeOf(resource.urn) ?? "");
      placement?.resources.push(resource);
      if (placement && resource.type === types.seal) placement.seal = resource;
    }
    const generations = new Map(
      roots.map((root): [string, Generation] => {
        const birth = decode(birthSchema, recordIn(root), root.urn);
        const slot = slotOf(currentUnit(ledger, birth), birth.member);
        const marker = this.placements.get(root.type)?.seal;
        const seal = marker && decode(sealSchema, recordIn(marker), marker.urn);
        return [root.type, { id: idOf(slot, birth.number), slot, number: birth.number, birth, seal, uses: [] }];
      }),
    );
    for (const [type, generation] of generations) {
      const own = this.placements.get(type)?.resources.map(({ urn }) => urn) ?? [];
      const needed = checkpoint.withDependencies(own, (urn) => (generationTypeOf(urn) ?? type) === type);
      const others = new Set([...needed].map(generationTypeOf).filter((other) => other !== type));
      generation.uses = [...others].flatMap((other) => generations.get(other ?? "")?.id ?? []);
    }
    const interrupted = checkpoint.pending.some(({ type }) => type === "updating" || type === "deleting");
    const state = stateFrom(ledger, [...generations.values()], interrupted);
    this.state = { ...state, ledger: { ...state.ledger, slots: { ...counters, ...state.ledger.slots } } };
  }

  placementOf(generation: Generation): Placement {
    const placement = this.placements.get(typeOfGeneration(generation));
    if (!placement) throw new Error(`${generation.id} is not in the checkpoint.`);
    return placement;
  }

  urnsOf(generations: Generation[]): string[] {
    return generations.flatMap((generation) => this.placementOf(generation).resources.map(({ urn }) => urn));
  }

  /** The plain resources that depend on these generations, directly or through each other. */
  readersOf(generations: Generation[]): string[] {
    const isPlain = (urn: string): boolean => generationTypeOf(urn) === undefined;
    return [...this.checkpoint.withDependents(this.urnsOf(generations), isPlain)].filter(isPlain);
  }

  /** Whether a resource takes a unit's outputs as an input, as opposed to having been declared in an `apply` on them. */
  readsOutputs(urn: string): boolean {
    const byProperty = Object.values(this.checkpoint.get(urn)?.propertyDependencies ?? {}).flat();
    return byProperty.some((need) => this.checkpoint.get(need ?? "")?.type === types.seal);
  }
}
