import { slotOrders } from "../pass";
import type { StoredResource } from "../stack/checkpoint";
import { mainStep, type Registration } from "../stack/update";
import { generationTypeOf, typeOf, types } from "../stack/urn";
import { find, recordOf } from "../state";
import type { Scope, Setting } from "./scope";

export class Declarations {
  readonly sent = new Map<string, Registration>();
  /** Resources that the program declared, and that do not exist when this pass is over. */
  readonly absent = new Set<string>();
  /** Readers that a failed switch created, and that going back deletes. */
  readonly undone = new Set<string>();
  readonly restoring: string[];
  readonly switching: string[];
  /** Seals that a gate shows only so that the program declares its readers. */
  readonly standIns: string[];

  constructor(
    readonly setting: Setting,
    readonly scope: Scope,
  ) {
    const { pass, state, stored } = setting;
    const orders = slotOrders(pass);
    this.restoring = orders.filter(({ restores }) => restores).map(({ unit }) => unit);
    this.switching = orders.filter(({ switches }) => switches).map(({ unit }) => unit);
    this.standIns = orders.flatMap(({ slot, standIn }) => {
      const generation = find(state, slot, standIn);
      return (generation && stored.placementOf(generation).seal?.urn) ?? [];
    });
  }

  /** The unit whose switch a plain resource is part of. */
  unitOf(urn: string): string | undefined {
    const { needs = [] } = this.sent.get(urn) ?? {};
    return (
      needs.map((need) => this.unitOfSeal(need)).find((unit) => this.switching.includes(unit ?? "")) ??
      this.scope.readers.get(urn)
    );
  }

  unitOfSeal(urn: string): string | undefined {
    if (typeOf(urn) !== types.seal) return undefined;
    const { pass, state, stored } = this.setting;
    const type = generationTypeOf(urn) ?? "";
    const known = state.generations.find((generation) => stored.placementOf(generation).type === type);
    if (known) return recordOf(state, known.slot)?.unit;
    return slotOrders(pass).find(({ slot, build }) => this.scope.built.get(type)?.id === `${slot} ${build?.number}`)
      ?.unit;
  }

  storedAs(urn: string): StoredResource | undefined {
    const { checkpoint } = this.setting.stored;
    return checkpoint.get(urn) ?? checkpoint.get(this.scope.renames.get(urn) ?? "");
  }

  /** The engine has heard of this stored resource: under its name, under a new one, or from a remote component above it. */
  isAccounted(urn: string): boolean {
    const { stored, preview } = this.setting;
    if (this.sent.has(urn) || [...this.scope.renames].some(([name, former]) => former === urn && this.sent.has(name)))
      return true;
    if (mainStep(preview?.steps.get(urn))?.op === "delete" && !this.scope.readers.has(urn)) return false;
    for (let above = stored.checkpoint.get(urn)?.parent; above; above = stored.checkpoint.get(above)?.parent)
      if (this.sent.get(above)?.kind === "remote") return true;
    return false;
  }

  /**
   * The update has renamed a resource that an untargeted one depends on. The engine would store that dependency twice
   * if it got the stub, so this update must fail, and the next one finds the new name.
   */
  get hasRenamed(): boolean {
    const { renames, targets } = this.scope;
    const isLeftOut = (urn: string): boolean => targets?.has(urn) === false && !this.sent.has(urn);
    return [...renames].some(
      ([urn, former]) => this.sent.has(urn) && this.setting.stored.checkpoint.dependentsOf(former).some(isLeftOut),
    );
  }
}
