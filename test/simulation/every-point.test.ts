// Each base scenario is stopped at every decision point in turn.
import { describe, expect, test } from "vitest";
import { Simulation } from "./bundled";
import { unit } from "./program";

const web = (options = {}) => unit("web", { readers: ["address", "dns"], ...options });
const fleet = (options = {}) => web({ members: ["a", "b", "c"], ...options });
const cluster = (options = {}) => fleet({ cluster: true, minHealthy: 2, ...options });
const balancer = (options = {}) => unit("lb", { reads: "web", ...options });

/** `from` serves. Then the program becomes `to`, or web gets `changes`, and `command` is the run that is stopped. */
const scenarios = {
  "a first deployment": { to: [web(), balancer()] },
  "a bootstrap": { to: [cluster()] },
  "an adoption": { to: [web()], inherits: true },
  "a replacement": { from: [web()] },
  "a failed check": { from: [web()], fail: { verify: 1 } },
  "a failed activation": { from: [web()], fail: { activate: 1 }, only: "web 2" },
  "a failed switch": { from: [web()], fail: { switch: 1 }, only: "web's dns" },
  "a failed confirmation": { from: [web(), balancer()], fail: { confirm: 1 } },
  "a failed retirement": { from: [web()], fail: { retire: 1 } },
  "an in-place reader": { from: [web(), balancer({ update: "inPlace" })], fail: { confirm: 1 } },
  "a rename": { from: [web()], changes: { name: "web-new", release: 2 } },
  "a removal": { from: [web(), balancer()], to: [web()] },
  "a rollback": { from: [web({ keepPrevious: 60_000 })], command: "rollback" },
  "a destroy": { from: [cluster(), balancer()], command: "destroy" },
  "a roll": { from: [fleet({ batch: 2 })] },
  "a roll that deletes first": { from: [fleet({ update: "deleteFirst", minHealthy: 2 })] },
  "an in-place roll": { from: [fleet({ update: "inPlace", minHealthy: 2 })] },
  "a canary": { from: [fleet({ update: "canary", members: ["a", "b"] }), balancer()] },
  "a failed canary": { from: [fleet({ update: "canary" })], fail: { trial: 1 } },
  "a cluster's roll": { from: [cluster()] },
  "a cluster that grows and shrinks": { from: [cluster()], changes: { members: ["b", "c", "d"] } },
};

async function play(scenario, stop) {
  const { from = [], to, changes = { release: 2 }, command = "up", inherits, fail, only } = scenario;
  const sim = new Simulation(1);
  sim.write(...from);
  await sim.up();
  if (inherits) sim.inherit(to[0]);
  if (to) sim.write(...to);
  else sim.edit("web", changes);
  if (command !== "up") await sim.up();
  const options = { fail, only, ...stop };
  const { world } = await (command === "rollback" ? sim.rollback("web", options) : sim[command](options));
  return { sim, points: world.points };
}

describe.each(Object.entries(scenarios))("%s", (_, scenario) => {
  test.each(["kill", "interrupt"])("recovers from each %s", async (stop) => {
    const { points } = await play(scenario, {});
    expect(points).toBeGreaterThan(10);
    for (let point = 1; point <= points; point++) {
      for (const then of stop === "kill" ? ["kept", "reverted", "changed"] : ["reverted"]) {
        const { sim } = await play(scenario, { [stop]: point });
        if (then === "reverted") sim.write(...(scenario.from ?? []));
        if (then === "changed") sim.edit("web", { release: 3 });
        await sim.settle().catch((error) => expect.fail(`${sim.transcript()}\n\n${error.stack}`));
      }
    }
  });
});
