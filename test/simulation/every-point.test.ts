// Each scenario is stopped at every point in turn.
import { describe, expect, test } from "vitest";
import { allCases } from "../support/all-cases";
import { load } from "./bundled";
import { reader } from "./model/program";
import { programOf } from "./sketch";

const { newStack } = await load();

const web = (options = {}) => ({ role: "web", readers: [{}, { kind: "Record" as const }], ...options });
const fleet = (options = {}) => web({ members: ["a", "b", "c"], ...options });
const cluster = (options = {}) => fleet({ cluster: true, minHealthy: 2, ...options });
const balancer = (options = {}) => ({ role: "lb", reads: "web", ...options });
const replaced = ["Association", "Attachment", "Volume", "Elastic"].map((kind) => ({ kind }));
const holder = (options = {}) => web({ handsOver: true, readers: [{}, { kind: "Volume", mounted: true }], ...options });
const waitingCanary = programOf(fleet({ update: "canary", members: ["a", "b"], waitAt: 10 }));
const plain = (role) => ({ plain: [{ role, name: "vm" }], units: [], readers: [reader("web's address", role)] });

/** `from` serves. Then the program becomes `to`, or web gets `changes`, and `verb` is the run that is stopped, after an `up` with `before`. */
const scenarios = {
  "a first deployment": { to: programOf(web(), balancer()) },
  "a bootstrap": { to: programOf(cluster()) },
  "an adoption": { from: plain("web"), to: programOf(web({ adopt: true })), reverts: false },
  "a failed move from a plain server": { from: plain("old"), to: programOf(web()), fail: { confirm: 1 } },
  "a replacement": { from: programOf(web()) },
  "a replacement with readers that are replaced": { from: programOf(web({ readers: replaced })) },
  "going back with readers that are replaced": { from: programOf(web({ readers: replaced })), fail: { confirm: 1 } },
  "a failed check": { from: programOf(web()), fail: { verify: 1 } },
  "a failed activation": { from: programOf(web()), fail: { activate: 1 }, only: "web 2" },
  "a failed switch": { from: programOf(web()), fail: { switch: 1 }, only: "web's record" },
  "a failed confirmation": { from: programOf(web(), balancer()), fail: { confirm: 1 } },
  "a failed retirement": { from: programOf(web()), fail: { retire: 1 } },
  "an in-place reader": { from: programOf(web(), balancer({ update: "inPlace" })), fail: { confirm: 1 } },
  "a rename": { from: programOf(web({ alias: "site" })), changes: { name: "site", alias: "web", release: 2 } },
  "a removal": { from: programOf(web(), balancer()), to: programOf(web()) },
  "a rollback": { from: programOf(web({ keepPrevious: 60_000 })), verb: "rollback" },
  "a destroy": { from: programOf(cluster(), balancer()), verb: "destroy" },
  "a destroy of data": { from: programOf(web({ update: "inPlace" }), balancer({ store: true })), verb: "destroy" },
  "a replace of data": { from: programOf(web({ update: "inPlace" })), changes: {}, replace: "web" },
  "a roll": { from: programOf(fleet({ batch: 2, readers: [{}, { kind: "Attachment", each: "server" }] })) },
  "a roll that deletes first": {
    from: programOf(fleet({ members: ["a", "b"], update: "deleteFirst", minHealthy: 1 })),
  },
  "an in-place roll": { from: programOf(fleet({ members: ["a", "b"], update: "inPlace", minHealthy: 1 })) },
  "a canary": { from: programOf(fleet({ update: "canary", members: ["a", "b"] }), balancer()) },
  "a failed canary": { from: programOf(fleet({ update: "canary" })), fail: { trial: 1 } },
  "a hand-over": { from: programOf(holder()) },
  "a hand-over that goes back": { from: programOf(holder(), balancer({ update: "inPlace" })), fail: { confirm: 1 } },
  "a failed take-over": { from: programOf(holder()), fail: { takeOver: 1 }, only: "web 2" },
  "a rollback with a hand-over": { from: programOf(holder({ keepPrevious: 60_000 })), verb: "rollback" },
  "a destroy with a hand-over": { from: programOf(holder()), verb: "destroy" },
  "a release that is to wait": { from: programOf(web()), defers: true },
  "a promotion": { from: programOf(holder(), balancer()), before: { defers: true }, as: "promote" },
  "a discard": { from: programOf(web()), before: { defers: true }, verb: "rollback", as: "discard" },
  "a retry": { from: programOf(web()), before: { fail: { provision: 1 } }, as: "retry" },
  "a canary's promotion": { from: waitingCanary, before: {}, as: "promote" },
  "a canary's discard": { from: waitingCanary, verb: "rollback", as: "discard" },
  "a cluster's roll": { from: programOf(cluster()) },
  "a cluster that grows and shrinks": { from: programOf(cluster()), changes: { members: ["b", "c", "d"] } },
};

async function play(scenario, stop) {
  const { from = programOf(), to, changes = { release: 2 }, verb = "up", as, before, ...options } = scenario;
  const { fail, only, replace, defers } = options;
  const stack = newStack();
  stack.write(from);
  await stack.up();
  if (to) stack.write(to);
  else stack.edit("web", changes);
  if (verb !== "up" || before) await stack.up(before);
  await stack.run({
    verb,
    as,
    unit: verb === "rollback" || as ? "web" : undefined,
    fail,
    only,
    replace,
    defers,
    ...stop,
  });
  return stack;
}

/** How the run is stopped, and what then becomes of the program. CI takes these in turn, at every fourth point. */
const endings = [
  ["kill", "kept"],
  ["kill", "reverted"],
  ["kill", "changed"],
  ["interrupt", "reverted"],
  ["kill", "reverted"],
] as const;

describe.each(Object.entries(scenarios))("%s", (_, scenario) => {
  test("recovers from a stop at each point", async () => {
    const { points } = (await play(scenario, {})).cloud.luck;
    expect(points).toBeGreaterThan(10);
    for (let nth = 1; nth <= points; nth += allCases ? 1 : 4) {
      for (const [stop, then] of allCases ? endings.slice(0, 4) : endings.slice(nth % 5, (nth % 5) + 1)) {
        const stack = await play(scenario, { [stop]: { at: "", nth } });
        const { from = programOf(), reverts = true } = scenario as { from?; reverts? };
        if (then === "reverted" && reverts) stack.write(from);
        if (then === "changed") stack.edit("web", { release: 3 });
        await stack.settle().catch((error) => expect.fail(`${stack.transcript()}\n\n${error.stack}`));
      }
    }
  });
});

test.each(["a replacement", "a roll", "a roll that deletes first", "a canary", "a cluster's roll"])(
  "%s keeps what works when the newest server dies at each point",
  async (name) => {
    const { points } = (await play(scenarios[name], {})).cloud.luck;
    for (let nth = 1; nth <= points; nth += allCases ? 1 : 4) {
      const stack = await play(scenarios[name], { death: { at: "", nth, pick: 0 } });
      await stack.settle().catch((error) => expect.fail(`${stack.transcript()}\n\n${error.stack}`));
    }
  },
);
