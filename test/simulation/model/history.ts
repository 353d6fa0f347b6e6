// Random histories, as plain data. Each goes on from the stack that the one before it left.
import { Dice } from "./dice";
import type { Act, Faults, Moment } from "./faults";
import { Author } from "./generate-program";
import type { Program } from "./program";

/** Something that happens to the cloud between two runs. `pick` chooses among the servers or doors that there are. */
export interface Drift {
  /**
   * - `die`: a server stops answering, or answers again.
   * - `lose`: a server is deleted in the console.
   * - `readdress`: the cloud gives a server another address.
   * - `move`: a door is moved by hand.
   * - `wait`: two hours pass.
   */
  kind: "die" | "lose" | "readdress" | "move" | "wait";
  pick: number;
  /** Who gets an address that is released: a stranger, or the next server that is created. */
  heir?: "stranger" | "successor" | undefined;
}

export interface Command extends Faults {
  verb: "up" | "rollback" | "destroy";
  /** What is typed in place of `up`, or for `discard`, of `rollback`. */
  as?: "retry" | "promote" | "discard" | undefined;
  /** With `--no-promote`. */
  defers?: boolean | undefined;
  /** The name of the unit that `rollback` or `retry` is given. */
  unit?: string | undefined;
  refresh?: boolean | undefined;
  keepFailed?: boolean | undefined;
  /** Skips the handOver, retire and leave steps of dead servers. */
  skipDead?: boolean | undefined;
  /** The generations that a person has stopped, because a refusal said to. */
  stopped?: string[] | undefined;
  /** Gives every unit of the stack to `--delete-data`. */
  deleteData?: boolean | undefined;
  /** With `up`: the command is `replace`, on the unit of this name. */
  replace?: string | undefined;
}

/** Drift, an edit to the program, and a command with its faults. */
export interface History {
  drift: Drift[];
  program: Program;
  command: Command;
}

/** How many histories one stack lives through. It must converge after the last. */
export const perStack = 10;

export function stackOf(history: number) {
  return Math.ceil(history / perStack);
}

/** The last history of each stack in a range. */
export function endsOf(first: number, last: number) {
  const count = stackOf(last) - stackOf(first) + 1;
  return Array.from({ length: count }, (_, index) => Math.min((stackOf(first) + index) * perStack, last));
}

export interface Life {
  /** Deployed with no fault, unless it is absent. */
  start: Program | undefined;
  histories: History[];
}

const acts: Act[] = [
  ...(["create", "provision", "verify", "activate", "switch", "switch", "switch", "detach", "read"] as const),
  ...(["confirm", "confirm", "confirm", "confirm", "retire", "delete"] as const),
];
const fleetActs: Act[] = ["trial", "health", "join", "bootstrap", "leave"];
const delicate = ["switch", "record switch", "record switch", "record", "detach", "record detach", "confirm", "retire"];

function momentFor(dice: Dice, { units }: Program): Moment {
  if (units.some(({ handsOver }) => handsOver) && dice.chance(0.3))
    return { at: dice.pick(["handOver", "record handOver", "takeOver", "record takeOver"]), nth: dice.pick([1, 1, 2]) };
  if (dice.chance(0.55)) return { at: "", nth: 1 + dice.below(dice.pick([20, 40, 80])) };
  return { at: dice.pick([...delicate, "activate", "read", "delete"]), nth: dice.pick([1, 1, 1, 2, 3]) };
}

function faultsFor(dice: Dice, program: Program): Faults {
  const { units } = program;
  const faults: Faults = {};
  const possible = units.some(({ members }) => members) ? [...acts, ...fleetActs] : [...acts];
  if (units.some(({ handsOver }) => handsOver)) possible.push("handOver", "handOver", "takeOver", "takeOver");
  if (dice.chance(0.6)) {
    const chosen = Array.from({ length: 1 + dice.below(3) }, () => [dice.pick(possible), dice.pick([0.3, 0.6, 1])]);
    faults.fail = Object.fromEntries(chosen);
    if (units.length > 1 && dice.chance(0.3)) faults.only = dice.pick(units).role;
  }
  if (dice.chance(0.4)) faults.kill = momentFor(dice, program);
  if (dice.chance(0.08)) faults.interrupt = momentFor(dice, program);
  if (dice.chance(0.15)) faults.death = { ...momentFor(dice, program), pick: dice.pick([0, 0, 1, 2, 3]) };
  if (dice.chance(units.some(({ heal }) => heal) ? 0.12 : 0.02)) faults.cutOff = true;
  return faults;
}

function driftFor(dice: Dice): Drift {
  const kind = dice.pick(["die", "die", "lose", "lose", "readdress", "move", "move", "wait", "wait"] as const);
  return { kind, pick: dice.below(1000), heir: dice.pick([undefined, "stranger", "successor"] as const) };
}

function commandFor(dice: Dice, verb: Command["verb"], program: Program, drifted: boolean): Command {
  const command: Command = { verb, ...faultsFor(dice, program) };
  if (dice.chance(drifted ? 0.4 : 0.05)) command.refresh = true;
  if (dice.chance(0.06)) command.keepFailed = true;
  if (dice.chance(0.1)) command.skipDead = true;
  if (verb !== "destroy" && dice.chance(0.35)) command.deleteData = true;
  if (verb === "up" && program.units.length > 0 && dice.chance(0.06)) command.replace = dice.pick(program.units).name;
  return command;
}

/** Has some releases wait, and follows those, and some that fail, with the command that a person would type next. */
function withCandidates(dice: Dice, history: History, last: History | undefined): History {
  const { verb, unit: _, replace, keepFailed, ...rest } = history.command;
  const { defers, fail } = last?.command ?? {};
  const program = last && dice.chance(0.85) ? last.program : history.program;
  if ((defers || last?.program.units.some(({ waitAt }) => waitAt)) && dice.chance(defers ? 0.75 : 0.4)) {
    const command: Command = dice.chance(0.7)
      ? { ...rest, verb: "up", as: "promote" }
      : { ...rest, verb: "rollback", as: "discard" };
    return { ...history, program, command };
  }
  if ((fail?.provision || fail?.verify) && program.units.length > 0 && dice.chance(0.4))
    return { ...history, program, command: { ...rest, verb: "up", as: "retry", unit: dice.pick(program.units).name } };
  return verb === "up" && dice.chance(0.08) ? { ...history, command: { ...history.command, defers: true } } : history;
}

export function lifeOf(seed: number): Life {
  const dice = new Dice(seed);
  const traits = new Dice(-seed);
  const author = new Author(dice, traits);
  const [first, second] = author.opening();
  const start = second || dice.chance(0.85) ? first : undefined;
  let program = second ?? first;
  const histories: History[] = [];
  if (program !== start) histories.push({ drift: [], program, command: commandFor(dice, "up", program, false) });

  const past: Program[] = [];
  const change = () => {
    const before = program;
    const reverts = past.length > 0 && dice.chance(0.3);
    if (reverts) program = dice.chance(0.7) ? (past.at(-1) as Program) : dice.pick(past);
    else program = author.edit(dice.chance(0.2) ? author.edit(program) : program);
    past.push(before);
  };
  while (histories.length < perStack) {
    const drift = Array.from({ length: dice.pick([0, 0, 0, 0, 1, 1, 2]) }, () => driftFor(dice));
    const keeping = program.units.filter(({ keepPrevious }) => keepPrevious > 0);
    const roll = dice.below(100);
    const rollsBack = past.length > 0 && program.units.length > 0 && roll >= (keeping.length > 0 ? 70 : 96);
    const verb = rollsBack ? "rollback" : roll < 5 ? "destroy" : "up";
    const target = rollsBack ? dice.pick(keeping.length > 0 ? keeping : program.units) : undefined;
    if (target && dice.chance(0.4)) program = author.editReaders(program, target.role);
    if (verb === "up" && (past.length === 0 || dice.chance(0.8))) change();
    const command = commandFor(dice, verb, program, drift.length > 0);
    const history = { drift, program, command: target ? { ...command, unit: target.name } : command };
    histories.push(withCandidates(traits, history, histories.at(-1)));
  }
  return { start, histories };
}
