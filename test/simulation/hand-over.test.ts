// State that crosses the switch, and members that leave service to be updated.
import { describe, expect, test } from "vitest";
import { load } from "./bundled";
import { withReader } from "./model/program";
import { find, programOf, releasingOn, running } from "./sketch";

const { lose, newStack, setDead } = await load();
const releasing = releasingOn(newStack);

const volume = { kind: "Volume", mounted: true } as const;
const app = (options = {}) => ({ role: "app", hooks: false, handsOver: true, readers: [volume], ...options });
const steps = (sim) =>
  sim
    .transcript()
    .split("\n")
    .filter((line) => line.startsWith("  "))
    .map((line) => line.trim());

test("the old generation stops only once the new one is verified, and going back swaps the roles", async () => {
  const sim = await releasing(app());
  const { exit, run } = await sim.up({ fail: { confirm: 1 } });
  expect(steps(sim)).toEqual([
    ...["create app 2", "provision app 2", "verify app 2"],
    ...["handOver app 1", "app's volume -> nothing", "app's volume -> app 2", "takeOver app 2", "confirm app: FAILS"],
    ...["handOver app 2", "app's volume -> nothing", "app's volume -> app 1", "takeOver app 1"],
    ...["verify app 1", "delete app 2"],
  ]);
  expect(run.plans[0].pauses).toEqual(["app"]);
  expect(exit).toMatchObject({ exitCode: 1, pauses: [{ unit: "app" }, { unit: "app" }] });
});

test("a successor that never took over does not stand in the way back", async () => {
  const sim = await releasing(app());
  const { exit } = await sim.up({ fail: { switch: 1, handOver: 1 }, only: "app 2" });
  expect(exit.exitCode).toBe(0);
  sim.edit("app", { release: 3 });
  sim.transcript();
  await sim.up({ kill: { at: "record handOver", nth: 1 } });
  setDead(sim.cloud, find(sim, "app 3"), true);
  sim.edit("app", { release: 4 });
  sim.transcript();
  await sim.up();
  // The stopped generation is back at work before anything is built.
  const done = steps(sim);
  expect(done[0]).toBe("takeOver app 2");
  expect(done).not.toContain("handOver app 3");
  expect(running(sim)).toBe("app 4");
});

test("a server that does not answer has not stopped, until a person says so", async () => {
  const sim = await releasing(app());
  setDead(sim.cloud, find(sim, "app 1"), true);
  const { exit } = await sim.up();
  expect(exit.exitCode).toBe(4);
  expect(exit.failures[0]).toMatchObject({
    phase: "handOver",
    fix: expect.stringContaining("--assume-stopped 'app 1'"),
  });
  expect(steps(sim)).not.toContain("takeOver app 2");
  expect((await sim.up({ skipDead: true })).exit.exitCode).toBe(0);
  expect(steps(sim)).not.toContain("create app 3");
  expect(running(sim)).toBe("app 2");
});

test("a server that the cloud has lost is sent no step, and needs no override", async () => {
  const sim = await releasing(app());
  lose(sim.cloud, find(sim, "app 1"), "stranger");
  expect((await sim.up()).exit.exitCode).toBe(0);
  expect(steps(sim)).not.toContain("handOver app 1");
});

test("a unit that reads one which hands over is checked against its working successor", async () => {
  const sim = await releasing(app(), { role: "lb", reads: "app", hooks: false, update: "inPlace" });
  await sim.up();
  const done = steps(sim);
  expect(done.indexOf("takeOver app 2")).toBeLessThan(done.indexOf("provision lb 1"));
  expect(done.filter((line) => line.startsWith("takeOver"))).toHaveLength(1);
});

test("destroy stops a generation before its volume is detached", async () => {
  const sim = await releasing(app());
  await sim.run({ verb: "destroy" });
  expect(steps(sim)).toEqual(["handOver app 1", "app's volume -> nothing", "delete app 1"]);
});

describe("a plan is refused", () => {
  const refusal = async (sim) => {
    const { exit } = await sim.up();
    expect(exit.exitCode).toBe(2);
    return exit.message;
  };

  test("if it would pull a volume from a server with no handOver step", async () => {
    const sim = await releasing(app({ handsOver: false }));
    expect(await refusal(sim)).toMatch(/would pull a volume from app 1, which has no handOver step/);
  });

  test("if the serving generation was built before the step, until that is deployed alone", async () => {
    const sim = await releasing(app({ handsOver: false, readers: [] }));
    sim.edit("app", { handsOver: true });
    expect(await refusal(sim)).toMatch(/app 1 was built before app had a handOver step/);
    sim.edit("app", { release: 1 });
    // It has been at work since it was provisioned.
    find(sim, "app 1").works = true;
    await sim.up();
    sim.edit("app", { release: 2 });
    sim.transcript();
    await sim.up();
    expect(steps(sim)).toContain("handOver app 1");
  });

  test("if it would attach the volume anew outside a switch", async () => {
    const sim = await releasing(app());
    sim.edit("app", { release: 1 });
    sim.write(withReader(sim.program, "app's volume", { setting: 2 }));
    expect(await refusal(sim)).toMatch(/outside a switch of app/);
  });

  test("if the attachment has left the program, and its server stays", async () => {
    const sim = await releasing(app());
    sim.write({ ...sim.program, readers: [] });
    sim.edit("app", { release: 1 });
    expect(await refusal(sim)).toMatch(/would pull a volume from app 1, which stays at work/);
  });

  test("if a canary would serve beside the generation that holds", async () => {
    const sim = await releasing(app({ members: ["a", "b"], update: "canary", readers: [{}] }));
    expect(await refusal(sim)).toMatch(/cannot serve side by side/);
  });

  test("if a unit is renamed with no alias", async () => {
    const sim = await releasing(app({ readers: [] }));
    sim.write(programOf(app({ role: "worker", readers: [] })));
    expect(await refusal(sim)).toMatch(/worker would take over before app 1 has handed over/);
  });
});

describe("a fleet that is updated in place", () => {
  const web = (members) => ({ role: "web", hooks: false, members, update: "inPlace" as const });
  const moves = (sim) => steps(sim).filter((line) => /->|^update/.test(line));

  test("takes each member out of service while it changes", async () => {
    const sim = await releasing(web(["a", "b"]));
    await sim.up();
    expect(moves(sim)).toEqual([
      ...["web's address -> web[b] 1", "update web[a] 1", "web's address -> web[a] 1, web[b] 1"],
      ...["web's address -> web[a] 1", "update web[b] 1", "web's address -> web[a] 1, web[b] 1"],
    ]);
  });

  test("leaves its only member in service", async () => {
    const sim = await releasing(web(["a"]));
    await sim.up();
    expect(moves(sim)).toEqual(["update web[a] 1"]);
  });

  test("gives no traffic to a member whose update failed, until a later one passes", async () => {
    const sim = await releasing(web(["a", "b"]));
    const { exit } = await sim.up({ fail: { verify: 1 } });
    expect(moves(sim)).toEqual(["web's address -> web[b] 1", "update web[a] 1"]);
    expect(exit.exitCode).toBe(1);
    expect(exit.status.units.map(({ generations }) => generations[0].serving)).toEqual([false, true]);
    await sim.settle();
  });

  test("drains through a balancer that is updated in place, and rebuilds no other reader", async () => {
    const lb = { role: "lb", reads: "web", hooks: false, update: "inPlace" as const, readers: [] };
    const sim = await releasing({ ...web(["a", "b"]), readers: [] }, lb, { role: "job", reads: "web", readers: [] });
    await sim.up();
    expect(moves(sim).slice(0, 3)).toEqual(["update lb 1", "update web[a] 1", "update lb 1"]);
    expect(running(sim)).toContain("job 1");
  });
});
