import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { allCases } from "../support/all-cases.js";
import { Cloud, startCloud } from "../support/lab.js";
import { notedSite, sketch } from "../support/sketch.js";

const move = "update FloatingIp ip";

// These follow one another on one stack, and each starts and ends with web 1 serving.
describe("a release that fails", () => {
  let cloud: Cloud;
  let app: ReturnType<typeof sketch>;
  let next = 1;

  beforeAll(async () => {
    cloud = await Cloud.start({ bare: true });
    app = sketch(cloud, notedSite);
    await app.up();
  });
  afterAll(() => cloud.stop());

  function release(settings) {
    cloud.faults.clear();
    app.notes();
    app.set({ release: ++next, ...settings });
  }

  const servers = () => cloud.servers().map(({ name }) => name);

  test("its confirm step goes back, with the old one activated again, and is then retired and deleted", async () => {
    release({ failing: ["confirm"] });
    const { calls } = await app.up(1, "--message", "a bad one");
    expect(calls).toEqual(["create Server web-2", move, move, "delete Server web-2"]);
    expect(app.notes()).toEqual([
      "provision 2",
      "verify 2",
      "activate 2",
      "confirm",
      "activate 1",
      "verify 1",
      "retire 2",
    ]);
    expect(cloud.serving().name).toBe("web-1");
  });

  test("is in the history, with its reason, its outcome and each step's log", async () => {
    const [failed, first] = (await app.json("history")).last.history;
    expect(first).toMatchObject({ command: "up", outcome: "done", units: [{ action: "create", to: 1 }] });
    expect(failed).toMatchObject({
      outcome: "failed",
      message: "a bad one",
      units: [{ unit: "web", from: 1, to: 2, why: expect.arrayContaining(["inputs.release changed"]) }],
      errors: [expect.stringContaining("confirm went wrong")],
    });
    const { text } = await app.run("history", failed.id);
    expect(text).toMatch(/log of provision 2[\s\S]*✗ web {2}confirm[\s\S]*log of confirm[\s\S]*log of retire 2/);
  });

  test("its activate step moves nothing, and --keep-failed leaves it running", async () => {
    release({ failing: ["activate 3"] });
    const { calls, text } = await app.up(1, "--keep-failed");
    expect(calls).toEqual(["create Server web-3"]);
    expect(app.notes().slice(2)).toEqual(["activate 3", "activate 1"]);
    expect(text).toMatch(/Left running, and costing money\s+web 3 +tainted/);
  });

  test('with onFailure: "stop" is left as it is, until rollback', async () => {
    release({ failing: ["confirm"], options: { onFailure: "stop" } });
    const { calls, text } = await app.up(4);
    expect(calls).toEqual(["delete Server web-3", "create Server web-4", move]);
    expect(text).toContain("changeover rollback web --stack dev");
    expect(await app.run("rollback", "web", "--yes")).toMatchObject({ code: 0 });
    expect(cloud.serving().name).toBe("web-1");
    expect(servers()).toEqual(["web-1"]);
  });

  test("its switch goes back, though the cloud moved the address before it reported the error", async () => {
    release({});
    const old = cloud.serving().id;
    const away = { op: "update", type: "FloatingIp", where: ({ inputs }) => inputs.serverId !== old } as const;
    cloud.faults.fail(away, "pending event", { times: 2 });
    cloud.faults.fail(away, "gateway timeout", { when: "after" });
    const { calls, text } = await app.up(1);
    expect(calls).toEqual(["create Server web-5", ...Array(3).fill(`${move} (failed)`), move, "delete Server web-5"]);
    expect(text).toContain("gateway timeout");
    expect(cloud.serving().name).toBe("web-1");
  });

  test("and cannot go back exits 4 with both servers kept, and the reverted program returns", async () => {
    release({ failing: ["confirm", "activate 1"] });
    const { calls, text } = await app.up(4);
    expect(calls).toEqual(["create Server web-6", move]);
    expect(text).toContain("the traffic is not known to be back");
    app.set({ release: 1 });
    expect((await app.up()).calls).toEqual([move, "delete Server web-6"]);
    expect(cloud.serving().name).toBe("web-1");
  });
});

test.runIf(allCases)(
  "keepPrevious keeps a generation for rollback, and the first run after its time removes it",
  async () => {
    const cloud = await startCloud({ bare: true });
    const app = sketch(
      cloud,
      `${notedSite}
    new Unit("brief", {
      keepPrevious: "1s",
      inputs: { release: settings.release },
      build: (gen) => void new lab.Thing("it", { name: "brief-" + gen.number }, { parent: gen }),
    });`,
    );
    await app.up();
    app.set({ release: 2, options: { keepPrevious: "1h" } });
    expect((await app.up()).calls).toContain(move);
    expect(cloud.servers()).toHaveLength(2);

    app.notes();
    const from = cloud.log.length;
    expect(await app.run("rollback", "web", "--yes")).toMatchObject({ code: 0 });
    expect(cloud.transcript(from)).toEqual([move, "delete Server web-2"]);
    expect(app.notes()).toEqual(["verify 1", "activate 1", "retire 2"]);
    expect(await app.run("rollback", "web", "--yes")).toMatchObject({
      code: 2,
      stderr: expect.stringContaining("web has no earlier generation"),
    });

    // The program still describes release 2.
    expect((await app.up()).calls).toContain("create Server web-3");
    expect(await app.states()).toEqual({ "brief 2": "live", "web 3": "live", "web 1": "kept" });
    expect(cloud.resources("Thing").map(({ name }) => name)).toEqual(["brief-2"]);
  },
);

test.runIf(allCases)(
  "retire runs as it was stored, and has ways out when its host is dead or its action is gone",
  async () => {
    const cloud = await startCloud();
    const app = sketch(
      cloud,
      `const { publicKey, privateKey } = lab.keyPair();
    const first = settings.release === 1;
    const farewell = first && defineAction("farewell", () => {});
    for (const name of ["alive", "dead", "optional", "undefined"]) {
      new Unit(name, {
        inputs: { release: settings.release },
        build(gen) {
          const bare = !first || name === "undefined";
          const vm = new lab.Server("vm", { name: name + "-" + gen.number, sshKeys: [publicKey], bare }, { parent: gen });
          if (!first) return;
          const host = { host: vm.address, user: "root", privateKey, connectTimeout: name === "alive" ? "2m" : "1s" };
          const action = bare ? farewell({}) : ssh.run(host, "echo drained $(hostname)");
          gen.retire("drain", action, { optional: name === "optional" });
        },
      });
    }`,
    );
    await app.up();
    await cloud.server("dead-1").kill();
    await cloud.server("optional-1").kill();
    app.set({ release: 2 });

    const { code, events, last } = await app.json("up", "--yes");
    expect(code).toBe(1);
    expect(events).toContainEqual(expect.objectContaining({ subject: "alive 1", output: "drained alive-1" }));
    expect(events).toContainEqual(expect.objectContaining({ text: 'The optional step "drain" of optional 1 failed.' }));
    expect(last.result.failures.toSorted((a, b) => a.subject.localeCompare(b.subject))).toMatchObject([
      { subject: "dead 1", phase: "retire" },
      { subject: "undefined 1", message: expect.stringContaining('no longer defines the action "farewell"') },
    ]);
    expect(last.result.next.map(({ command }) => command)).toContain(
      "changeover up --skip-retire 'dead 1' --stack dev",
    );
    const deleted = () => cloud.calls({ op: "delete" }).map(({ name }) => name);
    expect(deleted().sort()).toEqual(["alive-1", "optional-1"]);

    await app.up(0, "--skip-retire", "dead 1", "--skip-retire", "undefined");
    expect(deleted().sort()).toEqual(["alive-1", "dead-1", "optional-1", "undefined-1"]);
  },
);
