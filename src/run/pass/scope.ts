// What a pass may touch, as `--target` patterns.
import type { Pass } from "../../core/pass";
import { generationType, generationTypeOf, isDefaultProvider, types } from "../../core/stack/urn";
import { find, type Generation, type State } from "../../core/state";
import { type Stored, typeOfGeneration } from "../../pulumi/stored";
import { allBut, exactly, generationPatterns, ofType, Targets } from "../../pulumi/targets";
import type { Preview } from "../planning/preview";

export class Scope {
  readonly held: Generation[];
  readonly removed: Generation[];
  /** By type: the generations that the pass builds. */
  readonly built = new Map<string, { id: string; mode: string }>();
  /** The held generations' resources, and all that they depend on. */
  readonly needed: Set<string>;
  /** The plain resources that a settle pass moves. */
  readonly readers: string[];
  /** Absent if the pass is an ordinary update of everything. */
  readonly targets: Targets | undefined;

  /** `extra` are patterns for resources that an earlier try of this pass found it had left out. */
  constructor(
    pass: Pass,
    state: State,
    private readonly stored: Stored,
    preview: Preview | undefined,
    extra: string[],
  ) {
    const orders = pass.units.flatMap(({ slots }) => slots);
    this.removed = state.generations.filter(({ id }) => pass.remove.includes(id));
    // In a destroy, this pass only retires. The deletes come after it, readers first.
    const deleted = pass.purpose === "destroy" ? [] : this.removed;
    this.held =
      pass.purpose === "destroy" ? state.generations : state.generations.filter(({ id }) => pass.hold.includes(id));
    for (const { slot, build } of orders) {
      if (!build) continue;
      const existing = find(state, slot, build.number);
      this.built.set(existing ? typeOfGeneration(existing) : generationType(slot, build.number), {
        id: `${slot} ${build.number}`,
        mode: build.mode,
      });
    }
    const heldUrns = stored.urnsOf(this.held);
    this.needed = stored.checkpoint.withDependencies(heldUrns);
    const own = [
      ofType(types.ledger),
      ...[...this.built.keys(), ...deleted.map(typeOfGeneration)].flatMap(generationPatterns),
      ...extra,
    ];

    const moving = state.generations.filter(({ slot }) =>
      orders.some((order) => order.slot === slot && order.switches),
    );
    this.readers = pass.kind === "settle" ? stored.readersOf([...moving, ...deleted]) : [];
    if (pass.kind === "settle") this.targets = new Targets([...own, ...this.readers.map(exactly)]);
    else if (this.held.length > 0) {
      const isPlain = (urn: string): boolean => generationTypeOf(urn) === undefined;
      const dropped = (urn: string): boolean =>
        preview?.steps.get(urn)?.[0]?.op === "delete" && !isDefaultProvider(urn);
      const spared = [...this.needed].filter((urn) => isPlain(urn) && dropped(urn));
      const known = [...stored.checkpoint.resources.map(({ urn }) => urn), ...(preview?.steps.keys() ?? [])].filter(
        (urn) => isPlain(urn) && !spared.includes(urn),
      );
      this.targets = new Targets([...own, ...allBut([...heldUrns, ...spared], known)]);
    }
  }

  /**
   * Whether a replaced plain resource has an old copy that a held generation still uses. An update that succeeds
   * would delete it. `replacedNow` tells if this pass has replaced a URN.
   */
  keepsOldCopy(replacedNow: (urn: string) => boolean): boolean {
    const { checkpoint } = this.stored;
    const replacedBefore = checkpoint.resources.filter((resource) => resource.delete).map(({ urn }) => urn);
    return [...this.needed]
      .filter((urn) => this.targets?.has(urn))
      .some((urn) => {
        if (replacedNow(urn)) return true;
        if (!replacedBefore.includes(urn)) return false;
        const renewed = Date.parse(checkpoint.get(urn)?.created ?? "");
        return this.held.some((generation) => {
          const { seal, resources } = this.stored.placementOf(generation);
          return (
            !(Date.parse(seal?.created ?? "") > renewed) &&
            checkpoint.withDependencies(resources.map((resource) => resource.urn)).has(urn)
          );
        });
      });
  }
}
