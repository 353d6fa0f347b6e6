// Runs that compete for one stack, while they are killed, frozen and cut off. The claim code is the real one.
import { Claim } from "../../../src/core/claim/claim";
import { usualClaimTime } from "../../../src/core/claim/terms";
import { Dice } from "../model/dice";
import { Machine } from "./machine";
import { type Entry, World } from "./world";

const hour = 3_600_000;

/** Updates of the stack, with steps between them. Each lasts from a moment to several claim times. */
async function deploy(world: World, machine: Machine, patience: number, insists: boolean) {
  const { name: run, host, clock } = machine;
  const { dice } = world;
  const started = (): Entry => ({ kind: "started", run, host, at: clock.date() });
  const claim = await Claim.take<Entry>(machine, run, started, { claimTime: usualClaimTime, patience, insists });
  world.note(`${run} has the claim`);
  const work = async (act: () => unknown) => {
    const pause = dice.pick([100, 3000, 40_000]);
    for (let left = 1 + dice.below(5); left > 0; left--) {
      await clock.sleep(pause);
      await act();
    }
  };
  try {
    for (let passes = insists ? 0 : 1 + dice.below(3); passes > 0; passes--) {
      let hasEnded = () => {};
      const ended = new Promise<void>((resolve) => {
        hasEnded = resolve;
      });
      const hold = await claim.update(false, async () => ({ value: await machine.start("stack"), ended }));
      machine.hasProgram = true;
      await work(() => machine.write(hold, () => world.act(run, "changes the stack"))).finally(() =>
        machine.end(hold).finally(hasEnded),
      );
      await work(() => {
        if (machine.stopped) throw machine.stopped;
        world.act(run, "runs a step");
      });
    }
    claim.check();
  } finally {
    await claim.release([...claim.entries, { kind: "ended", run }]);
  }
}

/** Returns the promises that were broken, and the log. */
export async function race(seed: number) {
  const dice = new Dice(seed);
  const world = new World(dice, dice.pick(["self-managed", "organization", "one update"] as const));
  const { time } = world;
  const skews = { a: 0, b: dice.pick([0, 20_000, -20_000, 24 * hour, -24 * hour]), c: 0 };
  const isCalm = dice.chance(0.25);
  let running = 0;

  const launch = (name: string, at: number, { isSpared = false, insists = false } = {}) => {
    const host = dice.pick(["a", "b", "c"] as const);
    const machine = new Machine(world, name, host, skews[host]);
    const fault = isCalm || isSpared ? "none" : dice.pick(["none", "kill", "freeze", "cut off"]);
    let isOver = false;
    const end = (how: string) => {
      if (isOver) return;
      [isOver, running] = [true, running - 1];
      world.note(`${name} ends: ${how}`);
      if (how !== "done" && fault === "none" && !insists) world.broken.push(`${name} met no fault, and ended: ${how}`);
      machine.kill();
    };
    running++;
    time.after(at, () => {
      world.note(`${name} starts on ${host}`);
      deploy(world, machine, insists ? 0 : 3 * hour, insists).then(
        () => end("done"),
        (error) => end(error.message),
      );
    });
    time.after(at + dice.below(dice.pick([4000, 30_000, 300_000])), () => {
      if (isOver || fault === "none") return;
      const until = time.now + dice.below(dice.pick([20_000, 400_000]));
      world.note(`${name}: ${fault}, until ${until / 1000}`);
      if (fault === "kill") end("killed");
      if (fault === "freeze") machine.frozenUntil = until;
      if (fault === "cut off") machine.cutOffUntil = until;
    });
  };

  const spread = dice.pick([1, 3000, 200_000]);
  for (let run = 2 + dice.below(3); run > 0; run--) launch(`run ${run}`, dice.below(spread));
  if (dice.chance(0.3)) launch("unlock", dice.below(200_000), { isSpared: true, insists: true });
  if (world.kind === "one update" && dice.chance(0.5))
    time.after(dice.below(200_000), () => {
      if (world.holds.length > 0) return;
      const hold = world.lock("other", { name: "another stack", host: "d", isDead: false }, time.now);
      world.note("another stack takes the account's update");
      time.after(dice.below(600_000), () => world.unlock(hold));
    });
  await time.runUntil(() => running === 0, 4 * hour);
  // Whatever was left behind, one more run gets through with no repair.
  launch("last run", 1000, { isSpared: true });
  await time.runUntil(() => running === 0, 8 * hour);
  if (running > 0) world.broken.push("a run never ended");
  return { broken: world.broken, log: [`seed ${seed}, ${world.kind}`, ...world.log].join("\n") };
}
