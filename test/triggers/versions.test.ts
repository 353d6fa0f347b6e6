import { describe, expect, test } from "vitest";
import { nameIn, versionIn } from "../../src/run/commands/versions.js";
import { allCases } from "../support/all-cases.js";
import { cli, deployment, launch } from "../support/changeover.js";
import { startCloud } from "../support/lab.js";

describe("what a person types", () => {
  const [image, digest] = ["image debian:12 (linux/amd64)", `sha256:${"ab".repeat(32)}`];
  const watched = {
    [image]: digest,
    "value size": 3,
    "value size limit": "1.10",
    "value key": { "changeover:secret": "old" },
  };
  const state = { ledger: { watched }, generations: [] };

  test("a name is any part that fits one value", () => {
    expect(["debian", "size", "limit"].map((given) => nameIn(state.ledger, given))).toEqual([
      image,
      "value size",
      "value size limit",
    ]);
    expect(() => nameIn(state.ledger, "value")).toThrow("fits more than one");
    expect(() => nameIn(state.ledger, "program")).toThrow('no watched value named "program"');
  });

  test.each([
    [image, "abababab", digest],
    [image, `debian@sha256:${"CD".repeat(32)}`, `sha256:${"cd".repeat(32)}`],
    ["value size", "4", 4],
    ["value size limit", "1.20", "1.20"],
    ["value key", "new", { "changeover:secret": "new" }],
  ])("%s takes %s", (name, typed, version) => expect(versionIn(state, name, typed)).toEqual(version));

  test.each([
    [image, "12.4", "Give a digest"],
    [image, "cdcdcdcd", "Give a digest"],
    ["value size", "four", "as JSON"],
  ])("%s refuses %s", (name, typed, fix) => {
    expect(() => versionIn(state, name, typed)).toThrow(expect.objectContaining({ fix: expect.stringContaining(fix) }));
  });
});

const program = `
const fs = require("node:fs");
const lab = require("@changeover/lab");
const pulumi = require("@pulumi/pulumi");
const { Fleet, Unit, call, watch } = require("changeover");
const read = (name) => fs.readFileSync(name, "utf8");
const upstream = (name) => watch.value(name, () => (read(name) === "down" ? Promise.reject(new Error("503")) : read(name)));
const build = (gen, { version }) => {
  new lab.Thing("vm", { name: gen.name, key: version }, { parent: gen });
  gen.verify("check", call(version, (version) => version !== "broken"), { retries: 0 });
};
if (pulumi.getStack() === "prod") new Unit("prod", { inputs: { version: watch.stack("dev", "app") }, build });
else {
  exports.app = upstream("app");
  new Fleet("web", { size: Number(read("size")), keepPrevious: "1h", inputs: { version: upstream("app") }, build });
  new Unit("mail", { keepPrevious: "1h", inputs: { version: upstream("mail") }, build });
}
`;

test.runIf(allCases)("pins, skips, scaling and a stack that follows", async () => {
  const cloud = await startCloud({ bare: true });
  const app = deployment(cloud, { "index.js": program, app: "a1", mail: "m1", size: "1" });
  const prod = (...args) => launch(process.execPath, [cli, ...args, "--stack", "prod"], app.folder, app.env).done;
  /** The command's exit code and output, and the versions that it built. */
  const outcome = async (running) => {
    const from = cloud.log.length;
    const { code, text } = await running;
    const built = cloud.log.slice(from).flatMap(({ op, inputs }) => (op === "create" ? inputs.key : []));
    return { code, text, built: built.sort().join() };
  };
  const run = (...args) => outcome(app.run(...args));
  const saying = (words) => expect.stringMatching(new RegExp(words.replaceAll(" ", "\\s+")));
  await app.up();
  await launch("pulumi", ["stack", "init", "prod"], app.folder, app.env).done;
  expect.soft(await outcome(prod("up", "--yes"))).toMatchObject({ code: 0, built: "a1" });

  // Both values move in one run. A rollback skips only the one that its unit reads.
  app.write({ app: "a2", mail: "m2" });
  await app.up();
  expect
    .soft(await run("rollback", "web", "--yes"))
    .toMatchObject({ code: 0, text: saying("a2 of the watched value app is skipped") });
  expect.soft((await app.json("status")).last.status).toMatchObject({
    outputs: { app: "a1" },
    watch: {
      values: [
        { name: "value app", version: "a1", skipped: ["a2"] },
        { name: "value mail", version: "m2", skipped: [] },
      ],
    },
  });

  // Upstream is broken. Production does not get that, and the fleet still scales, also once upstream is down.
  app.write({ app: "broken", mail: "m3" });
  expect.soft(await run("up", "--yes")).toMatchObject({ code: 1, built: "broken,m3" });
  expect
    .soft(await outcome(prod("up", "--yes", "--only-triggered")))
    .toMatchObject({ code: 0, built: "", text: saying("nothing verified") });
  app.write({ size: "2" });
  expect.soft(await run("up", "--yes")).toMatchObject({ code: 0, built: "a1", text: saying("only scales") });
  app.write({ app: "down" });
  expect.soft(await run("up", "--yes")).toMatchObject({ code: 1, built: "", text: saying("changeover pin") });
  app.write({ size: "3" });
  expect.soft(await run("up", "--yes")).toMatchObject({ code: 0, built: "a1" });
  expect.soft(await run("replace", "mail", "--yes")).toMatchObject({ code: 0, built: "m3" });

  // A pin needs no look-up, and a skip passes over one version.
  expect.soft(await run("pin", "app")).toMatchObject({ code: 0, text: saying("pinned at a1") });
  app.write({ mail: "m4" });
  expect.soft(await run("skip", "mail")).toMatchObject({ code: 0, text: saying("skips m4") });
  expect.soft(await run("skip", "app", "a1")).toMatchObject({ code: 2, text: saying("is deployed") });
  expect.soft(await run("status")).toMatchObject({ text: saying("pinned at a1 skips a2 value mail: m3 skips m4") });
  expect.soft(await run("preview", "--expect-no-changes")).toMatchObject({ code: 0 });
  await run("unpin", "app");
  await run("unskip", "mail");
  app.write({ app: "a3", size: "1" });
  expect.soft(await run("up", "--yes")).toMatchObject({ code: 0, built: "a3,m4" });
  expect.soft(await outcome(prod("up", "--yes", "--only-triggered"))).toMatchObject({ code: 0, built: "a3" });
});
