// A checkpoint as changeover sees it: the generations in it, and the plain resources around them.

import { translated } from "../addresses";
import { own } from "../data";
import type { Attempt, Birth, Ledger, Seal, SealedResource } from "../records";
import { currentUnit, emptyLedger, find, type Generation, idOf, type State, slotOf, stateFrom } from "../state";
import { type Checkpoint, isManaged, readsOf, type StoredResource } from "./checkpoint";
import { contentsOf, lostFrom, movedIn } from "./contents";
import { isTelling, mentions, wordsIn } from "./mentions";
import { type Exchange, mainStep } from "./update";
import {
  generationType,
  generationTypeOf,
  isGenerationType,
  isPlain,
  isProvider,
  nameOf,
  relativeUrn,
  typeOf,
  types,
} from "./urn";
import { plain } from "./values";

/** Where a generation is in the checkpoint. */
export interface Placement {
  type: string;
  urn: string;
  seal: StoredResource | undefined;
  /** All that is under it, and itself. */
  resources: StoredResource[];
  /** What it should have. */
  contents: SealedResource[];
}

/** Reads the record that one of changeover's components holds. */
export interface Records {
  textOf(resource: StoredResource): unknown;
  ledger(resource: StoredResource): Ledger;
  birth(resource: StoredResource): Birth;
  seal(resource: StoredResource): Seal;
  attempt(generation: StoredResource): Attempt | undefined;
}

const generationTypes = new WeakMap<Birth, string>();

export function typeOfGeneration({ birth }: Pick<Generation, "birth">): string {
  const type = generationTypes.get(birth) ?? generationType(slotOf(birth.unit, birth.member), birth.number);
  generationTypes.set(birth, type);
  return type;
}

export class Stored {
  readonly state: State;
  /** The newest copy of the ledger: its number, and its text. */
  readonly newest: { sequence: number; text: unknown };
  private readonly placements = new Map<string, Placement>();
  private inApply: Set<string> | undefined;

  /**
   * `counters` are the highest numbers given out before the stack was last destroyed. `earlier` is this run's last read
   * of the stack, which knows what a generation had if its seal does not say.
   */
  constructor(
    readonly checkpoint: Checkpoint,
    records: Records,
    counters: Ledger["slots"],
    earlier?: Stored,
  ) {
    const copy = checkpoint.resources
      .filter(({ type }) => type === types.ledger)
      .sort((a, b) => Number(nameOf(b.urn)) - Number(nameOf(a.urn)))[0];
    this.newest = { sequence: copy ? Number(nameOf(copy.urn)) || 0 : 0, text: copy && records.textOf(copy) };
    const ledger = copy ? records.ledger(copy) : emptyLedger();

    const roots = checkpoint.resources.filter(({ type }) => isGenerationType(type));
    for (const { type, urn } of roots)
      this.placements.set(type, { type, urn, seal: undefined, resources: [], contents: [] });
    for (const resource of checkpoint.resources) {
      const placement = this.placements.get(generationTypeOf(resource.urn) ?? "");
      placement?.resources.push(resource);
      if (placement && resource.type === types.seal) placement.seal = resource;
    }
    const generations = new Map(
      roots.map((root) => [root.type, this.generationAt(root, records, ledger, earlier?.placements.get(root.type))]),
    );
    for (const [type, generation] of generations) {
      const needed = checkpoint.withDependencies(
        this.urnsOf([generation]),
        (urn) => (generationTypeOf(urn) ?? type) === type,
      );
      const others = new Set([...needed].map(generationTypeOf).filter((other) => other !== type));
      generation.uses = [...others].flatMap((other) => generations.get(other ?? "")?.id ?? []);
    }
    const interrupted = checkpoint.pending.some(({ type }) => type === "updating" || type === "deleting");
    const state = stateFrom(ledger, [...generations.values()], interrupted);
    this.state = { ...state, ledger: { ...state.ledger, slots: { ...counters, ...state.ledger.slots } } };
    this.releaseContested();
    this.releasePredecessors();
    this.state.unswept = this.sweepable().length > 0;
  }

  placementOf(generation: Generation): Placement {
    const placement = this.placements.get(typeOfGeneration(generation));
    if (!placement) throw new Error(`${generation.id} is not in the checkpoint.`);
    return placement;
  }

  /** The placement of the generation that a resource is under. */
  placementAround(urn: string): Placement | undefined {
    return this.placements.get(generationTypeOf(urn) ?? "");
  }

  urnsOf(generations: Generation[]): string[] {
    return generations.flatMap((generation) => this.placementOf(generation).resources.map(({ urn }) => urn));
  }

  /** The URN in this stack of a resource that the ledger names. */
  absolute(relative: string): string {
    const known = this.checkpoint.resources[0]?.urn ?? "";
    return known.slice(0, known.length - relativeUrn(known).length) + relative;
  }

  /** The plain resources that depend on these generations, directly or through each other. */
  readersOf(generations: Generation[]): string[] {
    return [...this.checkpoint.withDependents(this.urnsOf(generations), isPlain)].filter(isPlain);
  }

  /** Those of `urns` that name one of these generations. A refresh that finds one reader gone drops the dependencies on it. */
  naming(urns: string[], generations: Generation[]): string[] {
    if (urns.length === 0 || generations.length === 0) return [];
    const words = generations.flatMap((each) => this.identityOf(each)).filter(isTelling);
    return urns.filter((urn) => mentions(this.checkpoint.get(urn)?.inputs, words));
  }

  /** The plain resources that depend on nothing, as one does whose source a refresh has found gone. */
  unlinked(): string[] {
    return this.checkpoint.resources
      .filter((each) => isPlain(each.urn) && isManaged(each) && !each.delete && !each.dependencies?.length)
      .map(({ urn }) => urn);
  }

  /** The resources that an `apply` on a unit's outputs declared, with those that depend on them and not on any outputs. */
  declaredInApply(): Set<string> {
    this.inApply ??= this.findInApply();
    return this.inApply;
  }

  private findInApply(): Set<string> {
    const isSeal = (urn: string): boolean => typeOf(urn) === types.seal;
    const readsOutputs = (resource: StoredResource | undefined): boolean =>
      resource !== undefined && Object.values(readsOf(resource)).flat().some(isSeal);
    const direct = this.checkpoint.resources
      .filter((resource) => isPlain(resource.urn) && resource.dependencies?.some(isSeal) && !readsOutputs(resource))
      .map(({ urn }) => urn);
    return this.checkpoint.withDependents(direct, (urn) => isPlain(urn) && !readsOutputs(this.checkpoint.get(urn)));
  }

  /** The plain resources that a preview has not met. The engine shows their deletes only when the preview ends. */
  undeclaredIn({ steps }: Exchange): string[] {
    const met = new Set(
      [...steps.values()].flatMap((each) => (mainStep(each)?.new ? (mainStep(each)?.old?.urn ?? []) : [])),
    );
    return this.checkpoint.resources
      .filter((each) => isManaged(each) && !each.delete && isPlain(each.urn) && !met.has(each.urn))
      .map(({ urn }) => urn);
  }

  /** Whether one of these generations was sealed on a copy of the resource that has since been replaced. */
  useOldCopy(generations: Generation[], urn: string): boolean {
    const renewed = Date.parse(this.checkpoint.get(urn)?.created ?? "");
    return generations.some((generation) => {
      const { seal, resources, type } = this.placementOf(generation);
      // A generation that it reads is held with it, and answers for itself.
      const dependents = this.checkpoint.withDependents([urn], (each) => (generationTypeOf(each) ?? type) === type);
      const isNewer = Date.parse(seal?.modified ?? seal?.created ?? "") > renewed;
      const users = resources.filter((resource) => dependents.has(resource.urn));
      return !isNewer && users.length > 0 && !this.haveMovedOn(users, urn);
    });
  }

  /** The readers that were replaced, and whose old copies nothing uses. */
  sweepable(): string[] {
    const { checkpoint, state } = this;
    const replaced = new Set(checkpoint.oldCopies.map(({ urn }) => urn));
    if (replaced.size === 0) return [];
    const former = Object.keys(state.ledger.readers ?? {}).map((relative) => this.absolute(relative));
    // The engine can hold no resource that depends on one of which only old copies are left.
    const canGo = (urn: string): boolean =>
      checkpoint.get(urn) !== undefined || checkpoint.dependentsOf(urn).length === 0;
    // A reader that has gone back to a unit which has left the program no longer shows that it reads one.
    const wereReaders = checkpoint.oldCopies.filter(
      (copy) => isPlain(copy.urn) && copy.dependencies?.some(generationTypeOf),
    );
    return [...new Set([...this.readersOf(state.generations), ...former, ...wereReaders.map(({ urn }) => urn)])].filter(
      (urn) => replaced.has(urn) && canGo(urn) && !this.useOldCopy(state.generations, urn),
    );
  }

  /** What the cloud knows a generation by: the IDs and addresses of its resources, as sealed and as they are now. */
  identityOf(generation: Generation): string[] {
    const words = this.placementOf(generation).contents.flatMap(({ id, addresses }) => [
      id,
      ...Object.values(addresses),
    ]);
    return [...new Set([generation.birth.name, ...words, ...Object.values(generation.moved ?? {})])].filter(Boolean);
  }

  /** The resources of these generations that a provider can read from the cloud. */
  managedIn(generations: Generation[]): string[] {
    return generations.flatMap((each) =>
      this.placementOf(each)
        .resources.filter(isManaged)
        .map(({ urn }) => urn),
    );
  }

  /** An update in place leaves a seal's time as it was, so only the inputs show which copy of `urn` they now name. */
  private haveMovedOn(users: StoredResource[], urn: string): boolean {
    const namesOf = (copy: StoredResource | undefined): string[] =>
      wordsIn([copy?.id, plain(copy?.outputs ?? {})]).filter((word) => word === copy?.id || word.length > 5);
    const current = namesOf(this.checkpoint.get(urn));
    const former = this.checkpoint.oldCopies.filter((copy) => copy.urn === urn).flatMap(namesOf);
    const names = (words: string[], others: string[]): boolean =>
      users.some(({ inputs }) =>
        mentions(
          inputs,
          words.filter((word) => !others.includes(word)),
        ),
      );
    return names(current, former) && !names(former, current);
  }

  private generationAt(root: StoredResource, records: Records, ledger: Ledger, earlier?: Placement): Generation {
    const birth = records.birth(root);
    const slot = slotOf(currentUnit(ledger, birth), birth.member);
    const placement = this.placements.get(root.type) as Placement;
    const { resources } = placement;
    const seal = placement.seal && records.seal(placement.seal);
    placement.contents = seal?.resources ?? (seal && earlier?.seal ? earlier.contents : contentsOf(resources));
    const noted = seal?.resources ? [] : (own(ledger.slots, slot)?.marks[birth.number]?.lost ?? []);
    const lost = [...new Set([...noted, ...lostFrom(placement.contents, resources)])];
    // A `destroy` that is cut short deletes the seal first, and with it the list of what there was.
    const { live, marks } = own(ledger.slots, slot) ?? {};
    if (!seal && live === birth.number && marks?.[live]?.retiring && !resources.some(isManaged))
      lost.push("its server");
    return {
      ...{ id: idOf(slot, birth.number), slot, number: birth.number, birth, seal, uses: [] },
      attempt: seal ? undefined : records.attempt(root),
      parts: resources
        .filter(
          ({ urn, custom, external, retainOnDelete }) => custom && !external && !retainOnDelete && !isProvider(urn),
        )
        .map(({ urn }) => urn),
      lost: lost.length > 0 ? lost : undefined,
      moved: movedIn((!seal && marks?.[birth.number]?.resources) || placement.contents, resources),
    };
  }

  /** A stored step may hold an address from `gen.previous`. Once that server no longer has it, a stranger may. */
  private releasePredecessors(): void {
    for (const generation of this.state.generations) {
      const { number, addresses = [] } = generation.seal?.previous ?? {};
      if (addresses.length === 0) continue;
      const previous = find(this.state, generation.slot, number);
      const held = [generation, ...(previous && !previous.lost ? [previous] : [])].flatMap((each) =>
        translated(this.identityOf(each), each.moved).filter((word) => each.moved?.[word] !== ""),
      );
      const released = addresses.filter((address) => !held.includes(address)).map((address) => [address, ""]);
      generation.moved = { ...Object.fromEntries(released), ...generation.moved };
    }
  }

  /** An address that came to a generation later, and that a live one has too, has moved on to the live one. */
  private releaseContested(): void {
    const { generations, ledger } = this.state;
    for (const generation of generations) {
      const { slot, number, moved = {} } = generation;
      const { live, switching } = own(ledger.slots, slot) ?? {};
      const holder = switching?.shown?.serve ?? live;
      const rival = generations.find((other) => other.slot === slot && other.number === holder && holder !== number);
      for (const [sealed, today] of rival ? Object.entries(moved) : [])
        if (this.identityOf(rival as Generation).includes(today)) moved[sealed] = "";
    }
  }
}
