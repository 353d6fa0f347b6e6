// Random programs, and random edits to them.
import type { Dice } from "./dice";
import {
  keepsData,
  originOf,
  type Program,
  type ReaderSpec,
  reader,
  readerKinds,
  type UnitSpec,
  unit,
  unitIn,
  withReader,
  withUnit,
} from "./program";

export const hour = 3_600_000;

const memberKeys = ["a", "b", "c", "*"];
const successor = "site";
const oddNames = ["*", "a*", "**", "$", "a$b", "a b", "a", "ab", "a:b", "*.example"];

/** Writes one stack's programs. It remembers what it has dropped, so that it can bring that back. */
export class Author {
  private readonly cast: UnitSpec[];
  private readonly names: string[];
  private doors = 0;
  private edits = 1;

  /** `traits` chooses the units that hand over. */
  constructor(
    private readonly dice: Dice,
    private readonly traits: Dice,
  ) {
    this.names = dice.chance(0.4) ? dice.shuffled(oddNames) : [];
    const roles = dice.pick([["web"], ["web"], ["web"], ["web"], ["db", "web"], ["db", "web"], ["db", "web", "lb"]]);
    this.cast = roles.map((role, index) => this.unit(role, dice.chance(0.65) ? roles[index - 1] : undefined));
  }

  /** The first program, and the one that follows it at once if it begins with a plain server. */
  opening(): [Program, Program?] {
    const { dice, cast } = this;
    const alias = dice.chance(0.3) ? "deploy key" : undefined;
    const key = cast.some(({ keyed }) => keyed) ? { name: this.name("key"), alias, version: 1 } : undefined;
    const units = cast.filter((_, index) => index === 0 || dice.chance(0.9));
    let program: Program = { key, plain: [], units, readers: [] };
    for (const { role } of units) {
      for (let left = dice.pick([0, 1, 1, 1, 1, 2, 2, 3]); left > 0; left--) program = this.addReader(program, role);
    }
    const [first] = units as [UnitSpec];
    if (first.members || !dice.chance(0.2)) return [program];
    const adopts = !first.keyed && !first.store && dice.chance(0.5);
    const role = adopts ? first.role : "old";
    const readers = program.readers
      .filter((spec) => originOf(program, spec) === first.role && !spec.each)
      .map((spec) => (spec.source === first.role ? { ...spec, source: role } : spec));
    const before: Program = { key, plain: [{ role, name: "vm" }], units: [], readers };
    return [before, withUnit(program, first.role, { adopt: adopts })];
  }

  edit(program: Program): Program {
    const { dice } = this;
    const model = dice.pick(this.cast);
    const spec = presentAs(program, model.role);
    const release = ++this.edits;
    if (!spec) {
      const units = this.cast.flatMap(({ role }) => (role === model.role ? model : (presentAs(program, role) ?? [])));
      return this.addReader(this.linked({ ...program, units }), model.role);
    }
    const roll = dice.below(100);
    const edited = (changes: Partial<UnitSpec>) => withUnit(program, spec.role, changes);
    if (roll < 4) return without({ ...program, units: program.units.filter((other) => other !== spec) }, spec.role);
    if (roll < 10 && spec.alias) return edited({ name: spec.alias, alias: spec.name });
    if (roll < 15) {
      const fields = dice.chance(0.5) ? [`id${release}`] : [...spec.fields, `id${release}`];
      return edited({ fields, release: dice.chance(0.8) ? release : spec.release });
    }
    if (roll < 19 && !spec.members) return this.succeed(program, spec);
    if (roll < 38) return this.editReaders(dice.chance(0.5) ? edited({ release }) : program, spec.role);
    if (roll < 62 && program.key && spec.keyed) {
      const { name, alias, version } = program.key;
      const key = alias && dice.chance(0.3) ? { name: alias, alias: name, version } : { name, alias, version: release };
      return dice.chance(0.3) ? this.editReaders({ ...program, key }, spec.role) : { ...program, key };
    }
    if (roll < 75 || !spec.members) return edited({ release });
    return edited({ members: this.members(spec.minHealthy), release: roll < 85 ? release : spec.release });
  }

  /** Adds, drops, renames, changes or moves one reader. */
  editReaders(program: Program, role: string): Program {
    const { dice } = this;
    if (program.readers.length === 0 || dice.chance(0.25)) return this.addReader(program, role);
    const spec = dice.pick(program.readers);
    const roll = dice.below(100);
    if (roll < 30) return without({ ...program, readers: program.readers.filter((one) => one !== spec) }, spec.door);
    if (roll < 55 && spec.alias) return withReader(program, spec.door, { name: spec.alias, alias: spec.name });
    const [from, to] = [unitIn(program, spec.source), unitIn(program, role)];
    if (roll < 70 && from && to && from !== to && !from.members && !to.members)
      return withReader(program, spec.door, { source: role });
    return withReader(program, spec.door, { setting: ++this.edits });
  }

  /** A rename with no alias: the readers move to a new unit, and the old one goes. */
  private succeed(program: Program, old: UnitSpec): Program {
    const model = this.cast.find(({ role }) => old.role.startsWith(role)) as UnitSpec;
    const other = `${model.role}${successor}`;
    const { role, name, alias } = old.role === other ? model : { role: other, name: other, alias: undefined };
    const units = program.units.map((spec) => (spec === old ? { ...old, role, name, alias, adopt: false } : spec));
    const readers = program.readers.map((spec) => (spec.source === old.role ? { ...spec, source: role } : spec));
    return this.linked({ ...program, units, readers });
  }

  /** Has each unit read whichever unit now stands for the one that it read at first. */
  private linked(program: Program): Program {
    const units = program.units.map((spec) => {
      const { reads } = this.cast.find(({ role }) => spec.role.startsWith(role)) as UnitSpec;
      return { ...spec, reads: reads && (presentAs(program, reads)?.role ?? reads) };
    });
    return { ...program, units };
  }

  private addReader(program: Program, role: string): Program {
    const { dice } = this;
    const { members, update, handsOver } = unitIn(program, role) as UnitSpec;
    const door = `door${++this.doors}`;
    const name = this.name(door);
    const above = program.readers.find(({ source, each }) => source === role && !each);
    let options: Partial<ReaderSpec> = {
      kind: dice.pick(members ? ["Address", "Address", "Record"] : readerKinds),
      source: above && dice.chance(0.3) ? above.door : role,
      alias: dice.chance(0.2) ? `${door} again` : undefined,
    };
    // A canary stands beside the member whose key it has, so its attachment cannot be named for that key.
    if (dice.chance(members ? 0.4 : 0.08))
      options = { kind: "Attachment", each: members && update !== "canary" && dice.chance(0.5) ? "member" : "server" };
    if (handsOver && !members && this.traits.chance(0.4)) options = { kind: "Volume", mounted: true };
    return { ...program, readers: [...program.readers, reader(door, role, { name, ...options })] };
  }

  private name(usual: string) {
    return (this.dice.chance(0.7) && this.names.pop()) || usual;
  }

  private members(minHealthy = 0) {
    const { dice } = this;
    return dice
      .shuffled(memberKeys)
      .slice(0, minHealthy + 1 + dice.below(2))
      .sort();
  }

  /** What holds data cannot heal, unless the program calls it scratch space. */
  private unit(role: string, reads: string | undefined): UnitSpec {
    const spec = this.anyUnit(role, reads);
    if (spec.update === "canary" && this.traits.chance(0.3)) spec.waitAt = this.traits.pick([10, 50]);
    spec.handsOver = spec.update !== "canary" && !spec.cluster && this.traits.chance(0.25);
    return spec.heal && keepsData(spec) ? { ...spec, scratch: true } : spec;
  }

  private anyUnit(role: string, reads: string | undefined): UnitSpec {
    const { dice } = this;
    const spec = unit(role, {
      name: dice.chance(0.3) ? this.name(role) : role,
      alias: dice.chance(0.5) ? `${role}-new` : undefined,
      reads,
      hooks: dice.chance(0.7),
      keyed: dice.chance(0.25),
      heal: dice.chance(0.2),
      store: dice.chance(0.06),
      scratch: dice.chance(0.1),
      slow: dice.chance(0.15),
      readsCandidates: dice.chance(0.1),
      keepPrevious: dice.chance(0.4) ? hour : 0,
      onFailure: dice.chance(0.1) ? "stop" : "rollback",
    });
    if (dice.chance(0.65)) return { ...spec, update: dice.chance(0.2) ? "inPlace" : "replace" };
    const cluster = dice.chance(0.3);
    const minHealthy = cluster || dice.chance(0.3) ? dice.pick([1, 1, 2]) : undefined;
    return {
      ...spec,
      cluster,
      minHealthy,
      members: this.members(minHealthy),
      keepPrevious: cluster ? 0 : spec.keepPrevious,
      batch: minHealthy === undefined ? 1 + dice.below(2) : 1,
      update: dice.pick(["replace", "deleteFirst", "inPlace", cluster ? "replace" : "canary"]),
    };
  }
}

function presentAs(program: Program, role: string) {
  return unitIn(program, role) ?? unitIn(program, `${role}${successor}`);
}

/** Drops the readers of a unit or a reader that has gone. */
function without(program: Program, source: string): Program {
  const gone = new Set([source]);
  for (const spec of program.readers) if (gone.has(spec.source)) gone.add(spec.door);
  return { ...program, readers: program.readers.filter((spec) => !gone.has(spec.source)) };
}
