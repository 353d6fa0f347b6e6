// A random life of a stack, from a seed.
import type { Dice } from "./dice";
import { otherName, type Program, type Spec, unit } from "./program";
import { type Sabotage, Simulation } from "./simulation";
import type { RunOptions } from "./world";

const hour = 3_600_000;
const keys = ["a", "b", "c", "d"];
const phases = [
  ...["create", "provision", "verify", "verify", "activate", "switch", "switch", "confirm", "confirm", "retire"],
  ...["delete", "resource", "trial", "health", "join", "bootstrap", "leave"],
];

const delicate = ["land", "record", "record", "confirm", "retire", "unseal", "forget", "seal", "activate"];

function membersFor(dice: Dice, { minHealthy = 0 }: Partial<Spec>) {
  return dice
    .shuffled(keys)
    .slice(0, minHealthy + 1 + dice.below(2))
    .sort();
}

function randomSpec(dice: Dice, role: string, reads: string | undefined): Spec {
  const spec = unit(role, {
    reads,
    hooks: dice.chance(0.7),
    heal: dice.chance(0.2),
    readsCandidates: dice.chance(0.1),
    keepPrevious: dice.chance(0.3) ? hour : 0,
    onFailure: dice.chance(0.15) ? "stop" : "rollback",
    readers: dice.pick([["address"], ["address"], ["dns"], ["address", "dns"]]),
  });
  if (dice.chance(0.6)) return { ...spec, update: dice.chance(0.2) ? "inPlace" : "replace" };
  const cluster = dice.chance(0.3);
  const minHealthy = cluster || dice.chance(0.3) ? 1 + dice.below(2) : undefined;
  return {
    ...spec,
    cluster,
    minHealthy,
    members: membersFor(dice, { minHealthy }),
    keepPrevious: cluster ? 0 : spec.keepPrevious,
    batch: minHealthy === undefined ? 1 + dice.below(2) : 1,
    update: dice.pick(["replace", "deleteFirst", "inPlace", cluster ? "replace" : "canary"]),
  };
}

function randomOptions(dice: Dice): RunOptions {
  const options: RunOptions = {};
  const somePoint = () => 1 + dice.below(dice.pick([20, 40, 80]));
  if (dice.chance(0.5)) {
    const faults = Array.from({ length: 1 + dice.below(3) }, () => [dice.pick(phases), dice.pick([0.3, 0.6, 1])]);
    options.fail = Object.fromEntries(faults);
  }
  if (dice.chance(0.1)) options.fail = { ...options.fail, again: 0.2 };
  if (dice.chance(0.5)) options.kill = dice.chance(0.7) ? somePoint() : dice.pick(delicate);
  if (dice.chance(0.08)) options.interrupt = somePoint();
  if (dice.chance(0.08)) options.keepFailed = true;
  if (dice.chance(0.1)) options.skipDead = true;
  return options;
}

function changeSomething(sim: Simulation, cast: Program, past: Program[]) {
  const { dice, stack, program } = sim;
  const model = dice.pick(cast);
  const spec = program.find(({ role }) => role === model.role);
  const roll = dice.below(100);
  if (roll < 15) return;
  if (roll < 32) return sim.write(...(dice.chance(0.7) ? (past.at(-1) ?? program) : dice.pick([...past, program])));
  if (roll < 37) {
    sim.clock += 2 * hour;
    return sim.note("# two hours pass");
  }
  if (roll < 44) {
    const servers = stack.servers.filter(({ exists, role }) => exists && role === model.role);
    for (const server of dice.shuffled(servers).slice(0, 1 + dice.below(2))) sim.setDead(server, !server.dead);
    if (dice.chance(0.5)) return;
  }
  past.push(program);
  if (!spec) return sim.write(...cast.flatMap((one) => (one === model ? one : program.filter(sameRole(one)))));
  if (roll >= 95) return sim.write(...program.filter((other) => other !== spec));
  if (roll >= 90) return sim.edit(spec.role, { name: otherName(spec) });
  const members = spec.members && roll >= 72 ? membersFor(dice, spec) : spec.members;
  sim.edit(spec.role, { members, release: spec.members && roll >= 80 ? spec.release : past.length + 1 });
}

function sameRole(spec: Spec) {
  return ({ role }: Spec) => role === spec.role;
}

async function live(sim: Simulation) {
  const { dice } = sim;
  const roles = dice.pick([["web"], ["web"], ["web"], ["db", "web"], ["db", "web"], ["db", "web", "lb"]]);
  const cast = roles.map((role, index) => randomSpec(dice, role, dice.chance(0.8) ? roles[index - 1] : undefined));
  sim.write(...cast.filter((_, index) => index === 0 || dice.chance(0.9)));
  const [first] = cast;
  if (first && !first.members && dice.chance(0.15)) sim.inherit(first);
  await sim.up(dice.chance(0.7) ? {} : randomOptions(dice));

  const past: Program[] = [];
  for (let left = 2 + dice.below(4); left > 0; left--) {
    const roll = dice.below(100);
    if (roll < 12 && sim.program.length > 0) await sim.rollback(dice.pick(sim.program).name, randomOptions(dice));
    else if (roll < 16) await sim.destroy(randomOptions(dice));
    else {
      changeSomething(sim, cast, past);
      if (dice.chance(0.2)) changeSomething(sim, cast, past);
      await sim.up(randomOptions(dice));
    }
  }
  if (dice.chance(0.4)) changeSomething(sim, cast, past);
  await sim.settle();
}

/** Plays one history. `error` is the promise that it broke, if any. */
export async function play(seed: number, sabotage?: Sabotage) {
  const sim = new Simulation(seed, sabotage);
  const error = await live(sim).catch((thrown: Error) => thrown);
  return { sim, error };
}
