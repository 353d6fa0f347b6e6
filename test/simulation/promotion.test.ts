// Generations that exist and are not live: retry, promote and discard.
import { describe, expect, test } from "vitest";
import { load } from "./bundled";
import { withReader } from "./model/program";
import { find, releasingOn, running, serving } from "./sketch";

const { newStack, setDead } = await load();
const releasing = releasingOn(newStack);

const web = (options = {}) => ({ role: "web", hooks: false, ...options });
const promote = (sim, options = {}) => sim.up({ as: "promote", ...options });
const discard = (sim) => sim.run({ verb: "rollback", as: "discard" });

describe("retry", () => {
  test("goes on with the same server, and says that it was mended", async () => {
    const sim = await releasing(web());
    const failed = await sim.up({ fail: { verify: 1 } });
    expect(failed.exit.next.map(({ command }) => command)).toContain("changeover retry web --stack dev");
    const { exit } = await sim.up({ as: "retry", unit: "web" });
    expect(exit.status.units[0].generations).toMatchObject([{ number: 2, state: "live", mended: true }]);
    expect(find(sim, "web 2").provisionRuns).toBe(1);
  });

  test("refuses if a resource has changed", async () => {
    const sim = await releasing(web());
    await sim.up({ fail: { provision: 1 } });
    sim.edit("web", { release: 3 });
    const { exit } = await sim.up({ as: "retry", unit: "web" });
    expect(exit).toMatchObject({ exitCode: 2, message: expect.stringContaining("vm.release changed") });
  });

  test("builds nothing in place of a generation that fails again", async () => {
    const sim = await releasing(web());
    await sim.up({ fail: { verify: 1 } });
    expect((await sim.up({ as: "retry", unit: "web", fail: { verify: 1 } })).exit.exitCode).toBe(1);
    expect(running(sim)).toBe("web 1, web 2");
  });

  test("is not needed for a server that was interrupted in its checks, while one that failed them is replaced", async () => {
    const sim = await releasing(web());
    await sim.up({ kill: { at: "verify", nth: 1 } });
    await sim.up();
    expect(running(sim)).toBe("web 2");
    sim.edit("web", { release: 3 });
    await sim.up({ fail: { verify: 1 } });
    await sim.up();
    expect(running(sim)).toBe("web 4");
  });
});

describe("a candidate that waits", () => {
  test("gets no traffic from any up, and is verified again when it is promoted", async () => {
    const sim = await releasing(web(), { role: "lb", reads: "web", hooks: false, update: "inPlace", readers: [] });
    await sim.up({ defers: true });
    const again = await sim.up();
    expect([again.run.plans[0].hasChanges, again.run.changes, serving(sim)]).toEqual([false, 0, "web 1"]);
    sim.transcript();
    await promote(sim);
    expect(sim.transcript()).toMatch(/pass: apply\n {2}verify web 2\n/);
    expect([serving(sim), running(sim)]).toEqual(["web 2", "lb 1, web 2"]);
  });

  test.each([
    ["its own release", (sim) => sim.edit("web", { release: 3 })],
    ["a reader", (sim) => sim.write(withReader(sim.program, "web's address", { setting: 2 }))],
    ["another unit", (sim) => sim.edit("job", { release: 2 })],
  ])("is not promoted after an edit of %s", async (_, edit) => {
    const sim = await releasing(web(), { role: "job" });
    await sim.up({ defers: true });
    edit(sim);
    expect((await promote(sim)).exit).toMatchObject({
      exitCode: 2,
      message: expect.stringContaining("The program has changed"),
    });
  });

  test("that has died is neither promoted nor built again", async () => {
    const sim = await releasing(web());
    await sim.up({ defers: true });
    setDead(sim.cloud, find(sim, "web 2"), true);
    expect((await promote(sim)).exit.exitCode).toBe(1);
    expect([serving(sim), running(sim)]).toEqual(["web 1", "web 1, web 2"]);
    await discard(sim);
    expect(running(sim)).toBe("web 1");
  });

  test("cannot be had of a unit that is updated in place", async () => {
    const sim = await releasing(web({ update: "inPlace" }));
    expect((await sim.up({ defers: true })).exit).toMatchObject({
      exitCode: 2,
      message: expect.stringContaining("no candidate"),
    });
  });
});

describe("a canary that waits", () => {
  const waiting = async () => {
    const sim = await releasing(web({ members: ["a", "b"], update: "canary", waitAt: 10 }));
    const { exit } = await sim.up();
    expect(exit.exitCode).toBe(0);
    expect(exit.status.units[0].generations[0].waiting).toEqual({ percent: 10 });
    expect((await sim.up()).run.changes).toBe(0);
    expect(serving(sim)).toBe("web[a] 1, web[a] 2, web[b] 1");
    sim.transcript();
    return sim;
  };

  test("goes on from its next stage when it is promoted", async () => {
    const sim = await waiting();
    await promote(sim);
    expect(sim.transcript().match(/trial web/g)).toHaveLength(1);
    expect(running(sim)).toBe("web[a] 2, web[b] 2");
  });

  test("gives its share back when it is discarded", async () => {
    const sim = await waiting();
    await discard(sim);
    expect([serving(sim), running(sim)]).toEqual(["web[a] 1, web[b] 1", expect.not.stringContaining(" 2")]);
  });
});
