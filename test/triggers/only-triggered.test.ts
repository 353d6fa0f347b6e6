import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { allCases } from "../support/all-cases.js";
import { deployment } from "../support/changeover.js";
import { startCloud } from "../support/lab.js";

/** A watched value feeds a unit, which feeds a fleet. The program's settings are read from files. */
const program = `
const fs = require("node:fs");
const lab = require("@changeover/lab");
const { Fleet, Unit, call, rolling, watch } = require("changeover");
const { edit = "", maxAge, failing } = require("./settings.json");

const base = () => watch.value("base", () => {
  fs.appendFileSync("reads", ".");
  const value = fs.readFileSync("base", "utf8");
  if (value === "down") throw new Error("The source is down.");
  return value;
});
const image = new Unit("image", {
  inputs: { base: base() },
  maxAge,
  keepPrevious: "1h",
  build: (gen, inputs) => {
    new lab.Thing("image", { name: gen.name, key: inputs.base, value: gen.reason }, { parent: gen });
    return { tag: inputs.base };
  },
});
const web = new Fleet("web", {
  size: 2,
  update: rolling({ batch: 1 }),
  keepPrevious: "1h",
  build: (gen) => {
    const key = image.outputs.tag.apply((tag) => tag + edit);
    new lab.Thing("vm", { name: gen.name, key, value: gen.reason }, { parent: gen });
    gen.verify("check", call(gen.member, (member) => member !== failing), { retries: 0 });
    return { name: gen.name };
  },
});
new lab.Thing("balancer", { name: "balancer", value: web.members.apply((all) => all.map(({ name }) => name).join()) });
new lab.Thing("label", { name: "label", value: base() });
new lab.Thing("allowed", { name: "allowed", value: web.candidates.apply((all) => all.map(({ name }) => name).sort().join()) });
`;

test.runIf(allCases)(
  "triggers are told from edits after a failure, a kill and a rollback",
  { timeout: 900_000 },
  async () => {
    const cloud = await startCloud({ bare: true });
    const app = deployment(cloud, { "index.js": program, "settings.json": "{}", base: "v1" });
    const set = (settings) => app.write({ "settings.json": JSON.stringify(settings), reads: "" });
    const reads = () => readFileSync(join(app.folder, "reads"), "utf8").length;
    const built = (from) =>
      cloud.log.slice(from).flatMap(({ op, inputs }) => (op === "create" ? `${inputs.key} ${inputs.value}` : []));
    await app.up();

    app.write({ base: "down" });
    const down = await app.up(1, "--only-triggered");
    expect(down.text).toMatch(/The watched value base cannot be read\. The source is down\.\s+at index\.js:7/);
    expect(down.calls).toEqual([]);

    // The roll stops at the second member.
    app.write({ base: "v2" });
    set({ failing: "1" });
    let from = cloud.log.length;
    const halted = await app.up(1, "--only-triggered");
    expect(halted.text).toContain("value base: v1 → v2");
    expect(halted.text).toContain("image 1 → 2: value base moved");
    expect(built(from)).toEqual(["v2 watched", "v2 watched", "v2 watched"]);
    expect(reads()).toBe(1);

    // An edit cannot hide in the very property that the trigger has still to change.
    set({ edit: "!" });
    const refused = await app.up(2, "--only-triggered");
    expect(refused.text).toMatch(/no trigger asked for: web\[0\] \(vm\.key changed\); web\[1\] \(vm\.key changed\)\./);
    expect(refused.calls).toEqual([]);

    set({});
    const pause = cloud.faults.pause({ op: "update", name: "balancer" }, { when: "after" });
    const killed = app.start("up", "--yes", "--only-triggered");
    await Promise.race([pause.reached, killed.done.then(({ text }) => Promise.reject(new Error(text)))]);
    await killed.kill();
    await pause.abandoned;
    from = cloud.log.length;
    await app.up(0, "--only-triggered");
    expect(built(from)).toEqual([]);
    expect(await app.states()).toMatchObject({ "image 2": "live", "web[0] 2": "live", "web[1] 3": "live" });

    // Going back needs no look-up.
    app.write({ base: "down", reads: "" });
    expect(await app.run("rollback", "image", "web", "--yes")).toMatchObject({ code: 0 });
    expect(reads()).toBe(0);
    // It has skipped what it left, so no trigger brings that back.
    app.write({ base: "v2" });
    from = cloud.log.length;
    expect((await app.up(0, "--only-triggered")).text).toContain("is at v2, which is skipped");
    expect(built(from)).toEqual([]);

    set({ maxAge: "1ms" });
    const { plan } = (await app.json("preview", "--only-triggered")).last;
    expect(plan.units[0]).toMatchObject({
      unit: "image",
      action: "replace",
      reason: "maxAge",
      why: ["older than 1ms"],
    });
  },
);
