// The cloud is changed behind Pulumi's back. These follow one another on one stack.
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { allCases } from "../support/all-cases.js";
import { Cloud } from "../support/lab.js";
import { sketch } from "../support/sketch.js";

let cloud: Cloud;
let app: ReturnType<typeof sketch>;
const servers = () => cloud.servers().map(({ name }) => name);
const moveByHand = (name) => cloud.update(cloud.resources("FloatingIp")[0].id, { serverId: cloud.server(name).id });
const exported = async () => JSON.parse((await app.pulumi("stack", "export")).stdout).deployment;

beforeAll(async () => {
  cloud = await Cloud.start({ bare: true });
  app = sketch(
    cloud,
    `const { call } = require("changeover");
    const provider = new lab.Provider("cloud", { token: settings.token });
    const web = new Unit("web", {
      keepPrevious: settings.keep,
      inputs: { release: settings.release },
      build(gen) {
        const vm = new lab.Server("vm", { name: "web-" + gen.number }, { parent: gen, provider });
        gen.verify("stored", note("verify " + gen.number), once);
        gen.verify("function", call({}, () => !settings.sick), once);
        gen.retire("drain", note("retire " + gen.number));
        return { id: vm.id };
      },
    });
    new lab.FloatingIp("ip", { serverId: web.outputs.id }, { provider });
    web.confirm("public", note("confirm"), once);`,
  );
  await app.up();
  app.set({ release: 2, keep: "1h" });
  await app.up();
});
afterAll(() => cloud.stop());

test("check runs the live generation's verify and confirm steps, and finds drift, and stores nothing", async () => {
  const before = await exported();
  app.notes();
  const sound = await app.run("check");
  expect(sound, sound.text).toMatchObject({
    code: 0,
    text: expect.stringContaining("No drift. web 2 passed every check."),
  });
  expect(app.notes()).toEqual(["verify 2", "confirm"]);

  await moveByHand("web-1");
  app.set({ release: 2, keep: "1h", sick: true });
  const { code, last } = await app.json("check");
  expect(code).toBe(1);
  expect(last.check).toMatchObject({
    drift: ['lab:index:FloatingIp "ip" has another serverId in the cloud.'],
    failures: [{ subject: "web 2", step: "function" }],
  });
  expect((await app.run("preview", "--refresh")).text).toMatch(/ip .*update serverId/);
  expect(await exported()).toEqual(before);
});

test.runIf(allCases)(
  "a kept server that the address was moved to by hand is not deleted, until a plan has shown the move back",
  async () => {
    app.set({ release: 2, keep: "1h" });
    const clock = join(import.meta.dirname, "../histories/project/clock.js");
    Object.assign(app.env, { NODE_OPTIONS: `--require ${clock}`, CLOCK_AHEAD: String(2 * 3_600_000) });
    const held = await app.up(1);
    expect(held.calls).toEqual([]);
    expect(held.text).toContain("web 1 was not deleted");
    const { calls, text } = await app.up();
    expect(text).toMatch(/ip .*update serverId/);
    expect(calls).toEqual(["update FloatingIp ip", "delete Server web-1"]);
  },
);

test.runIf(allCases)("a lost server is sent no step, and is not kept in place of one that runs", async () => {
  app.set({ release: 3, keep: "1h" });
  await app.up();
  await cloud.delete(cloud.server("web-3").id);
  app.notes();
  const { text } = await app.up(0, "--refresh");
  expect(text).toContain("web 3 → 4: vm is gone from the cloud");
  expect(app.notes()).toEqual(["verify 4", "confirm", "verify 4"]);
  expect(await app.states()).toEqual({ "web 4": "live", "web 2": "kept" });
});

test.runIf(allCases)(
  "rollback sees that the kept server is lost, with a token that has been rotated since",
  async () => {
    await cloud.delete(cloud.server("web-2").id);
    cloud.faults.token = "new";
    app.set({ release: 3, keep: "1h", token: "new" });
    const { code, text } = await app.run("rollback", "web", "--yes");
    expect({ code, text }).toMatchObject({ code: 2, text: expect.stringContaining("web 2 has lost vm") });
    expect([servers(), cloud.serving().name]).toEqual([["web-4"], "web-4"]);
  },
);

test.runIf(allCases)("a successor that is lost during its confirm step never costs the old server", async () => {
  const settings = { release: 5, token: "new" };
  app.notes();
  app.set({ ...settings, waiting: "confirm" });
  const running = app.up(1);
  await Promise.race([app.reached("confirm"), running]);
  await cloud.delete(cloud.server("web-5").id);
  app.set(settings);
  expect((await running).text).toContain("web 5 has lost vm");
  expect([servers(), cloud.serving().name]).toEqual([["web-4"], "web-4"]);
});
