// Resource options, hooks and providers' habits. These follow one another on one stack.
import { afterAll, beforeAll, expect, test } from "vitest";
import { allCases } from "../support/all-cases.js";
import { Cloud } from "../support/lab.js";
import { sketch } from "../support/sketch.js";

let cloud: Cloud;
let app: ReturnType<typeof sketch>;

beforeAll(async () => {
  cloud = await Cloud.start({ bare: true });
  app = sketch(
    cloud,
    `const { month = 1, key = "a", rotation, ignoreChanges } = settings;
    const hook = () => new pulumi.ResourceHook("goodbye", ({ oldInputs }) => fs.appendFileSync("notes", "hook " + oldInputs.name + "\\n"));
    // Pulumi itself fails a delete whose hook is not registered yet, and "first" takes the server with it at once.
    const early = key === "b" ? hook() : undefined;
    const first = new lab.Thing("first", { key }, { deleteBeforeReplace: true, hooks: early && { beforeCreate: [early] } });
    new lab.Thing("rotated", {}, { replacementTrigger: rotation });
    const web = new Unit("web", {
      build(gen) {
        const goodbye = early ?? hook();
        const opts = { parent: gen, replacementTrigger: month, replaceWith: [first], hooks: { beforeDelete: [goodbye] } };
        const vm = new lab.Server("vm", { name: "web-" + gen.number }, opts);
        new lab.Thing("module", { module: true }, { parent: gen });
        const restless = new lab.Thing("restless", { key: "k", restless: true }, { parent: gen, ignoreChanges });
        gen.provision("install", note(restless.id.apply(() => "install " + gen.number)));
        return { id: vm.id };
      },
    });
    new lab.FloatingIp("ip", { serverId: web.outputs.id });
    new lab.Thing("flush", {}, { replacementTrigger: web.outputs.id });
    web.confirm("confirm", note("confirm"), once);`,
  );
  await app.up();
});
afterAll(() => cloud.stop());

test("a module's refresh is no change, and a diff on every run is named and rebuilds nothing", async () => {
  app.set({ rotation: 1 });
  const { calls, text } = await app.up();
  expect(calls).toEqual([]);
  expect(text).toMatch(
    /provider of lab:index:Thing "restless" \(index.js:\d+\) shows a diff in key.*ignoreChanges: \["key"\]/,
  );
  expect(text).not.toContain("Serving now");
});

test("a trigger builds a new generation, and a delete hook runs once for the old one", async () => {
  app.notes();
  app.set({ rotation: 2, month: 2, ignoreChanges: ["key"] });
  const { calls, text } = await app.up();
  expect(calls).toEqual(expect.arrayContaining(["create Thing rotated", "create Thing flush", "delete Server web-1"]));
  expect(app.notes()).toEqual(["install 2", "confirm", "hook web-1"]);
  expect(text).not.toContain("shows a diff");
});

test.runIf(allCases)("replaceWith cannot delete the server that serves", async () => {
  app.set({ rotation: 2, month: 2, ignoreChanges: ["key"], key: "b" });
  const { calls, text } = await app.up(2);
  expect(text).toContain('"first" would be deleted before its replacement exists, and web 2 depends on it');
  expect(calls).toEqual([]);
});

test.runIf(allCases)("a resource whose trigger reads the unit is replaced on the way back too", async () => {
  app.notes();
  app.set({ rotation: 2, month: 3, ignoreChanges: ["key"], failing: ["confirm"] });
  const { calls } = await app.up(1);
  expect(calls.filter((call) => call === "create Thing flush")).toHaveLength(2);
  expect(app.notes()).toEqual(["install 3", "confirm", "hook web-3"]);
  expect(cloud.serving().name).toBe("web-2");
});

test("destroy runs delete hooks", async () => {
  app.notes();
  const { code, text } = await app.run("destroy", "--yes");
  expect(code, text).toBe(0);
  expect(app.notes()).toEqual(["hook web-2"]);
  expect(cloud.resources()).toEqual([]);
});
