// A backend that fails, and stored data that cannot be trusted. Recovery on S3 from a fresh runner is in lock.test.ts.
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { expect } from "vitest";
import { allCases } from "../support/all-cases.js";
import { cli, launch } from "../support/changeover.js";
import { test } from "../support/lab.js";
import { notedSite, sketch } from "../support/sketch.js";

const deletes = (cloud) => cloud.calls({ op: "delete" }).map(({ name }) => name);

/** Stands before an S3 server. It can refuse connections, or take them and say nothing. */
async function gatekeeper(endpoint: string) {
  const { hostname, port } = new URL(endpoint);
  const gate = { mode: "open", url: "" };
  const server = createServer((client) => {
    const upstream = connect(Number(port), hostname);
    const close = () => [client, upstream].map((socket) => socket.destroy());
    for (const socket of [client, upstream]) socket.unref().on("error", close).on("close", close);
    upstream.pipe(client);
    client.on("data", (chunk) => {
      if (gate.mode === "open") upstream.write(chunk);
      if (gate.mode === "refusing") close();
    });
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  gate.url = `http://127.0.0.1:${server.address().port}`;
  return gate;
}

/** Starts release 2, breaks the backend while the confirm step runs, and gives how the run ended. */
async function breakMidway(app, breakIt: () => void) {
  app.notes();
  app.set({ release: 2, waiting: "confirm" });
  const run = app.start("up", "--yes");
  await app.reached("confirm");
  breakIt();
  app.set({ release: 2 });
  return run.done;
}

test
  .runIf(allCases)
  .concurrent("an S3 backend that cannot be reached ends the run with nothing deleted", async ({ cloud }) => {
    const s3 = await cloud.startS3();
    const gate = await gatekeeper(s3.endpoint);
    const env = { ...cloud.env, ...s3.env, PULUMI_BACKEND_URL: s3.backendUrl().replace(s3.endpoint, gate.url) };
    const app = sketch(cloud, notedSite, env);
    await app.up();

    app.set({ release: 2 });
    gate.mode = "refusing";
    const refused = await app.up(1);
    expect(refused.text).toContain("Check that the backend can be reached");
    gate.mode = "silent";
    env.CHANGEOVER_BACKEND_TIMEOUT = "4s";
    const ignored = await app.up(1);
    expect(ignored.text).toContain("error: The backend has not answered for 4s.");
    expect([...refused.calls, ...ignored.calls]).toEqual([]);

    gate.mode = "open";
    env.CHANGEOVER_BACKEND_TIMEOUT = "20s";
    const midway = await breakMidway(app, () => Object.assign(gate, { mode: "silent" }));
    expect(midway).toMatchObject({ code: 1, stderr: expect.stringContaining("The backend has not answered for 20s.") });
    expect(deletes(cloud)).toEqual([]);

    gate.mode = "open";
    expect((await app.up()).calls).toEqual(["delete Server web-1"]);
  });

test
  .runIf(allCases)
  .concurrent("a file backend that cannot be written ends the run with nothing deleted", async ({ cloud }) => {
    const app = sketch(cloud, notedSite);
    await app.up();
    // Root ignores permissions, so the folder gets a mount of its own, inside the lab's namespace.
    const state = join(cloud.folder, "state");
    const remount = (mode: string) => execFileSync("mount", ["-o", `remount,bind,${mode}`, state]);
    execFileSync("mount", ["--bind", state, state]);
    try {
      remount("ro");
      app.set({ release: 2 });
      const before = await app.up(1);
      expect(before.text).toMatch(/read-only file system[\s\S]*Check that the backend can be reached and written/);
      expect(before.calls).toEqual([]);

      remount("rw");
      const midway = await breakMidway(app, () => remount("ro"));
      expect(midway).toMatchObject({ code: 1, text: expect.stringContaining("read-only file system") });
      expect(deletes(cloud)).toEqual([]);
    } finally {
      execFileSync("umount", ["--lazy", state]);
    }
    expect((await app.up()).calls).toEqual(["delete Server web-1"]);
  });

test("a stack opens whole, though a kill or another run has emptied the attributes of its checkpoint", async ({
  cloud,
}) => {
  const app = sketch(cloud, notedSite, { ...cloud.env });
  await app.up();
  const attributesOf = (stack) => join(cloud.folder, `state/.pulumi/stacks/app/${stack}.json.attrs`);
  expect(await app.pulumi("stack", "select")).toMatchObject({ code: 0 });
  for (const stack of ["dev", "dev.changeover"]) writeFileSync(attributesOf(stack), "");
  expect((await app.pulumi("stack", "export")).text).toContain("failed to load checkpoint: EOF");
  expect(await launch(process.execPath, [cli, "status"], app.folder, app.env).done).toMatchObject({ code: 0 });
  expect((await app.up()).calls).toEqual([]);

  // This one empties the file after changeover has looked, as a write that has just begun does.
  const bin = join(cloud.folder, "shim");
  mkdirSync(bin);
  const script = `#!/bin/sh
if [ "$2 $4" = "export dev" ] && mkdir "$0.met" 2>/dev/null; then : >"$ATTRIBUTES"; fi
PATH=\${PATH#*:} exec pulumi "$@"
`;
  writeFileSync(join(bin, "pulumi"), script, { mode: 0o755 });
  const status = async () => JSON.parse((await app.run("status", "--json")).text).status;
  const before = await status();
  expect(before.units).toMatchObject([{ unit: "web", generations: [{ state: "live" }] }]);
  Object.assign(app.env, { PATH: `${bin}:${app.env.PATH}`, ATTRIBUTES: attributesOf("dev") });
  expect(await status()).toEqual(before);
  expect(existsSync(join(bin, "pulumi.met"))).toBe(true);
});

test("stored data that is damaged, or newer than this version, is refused with nothing changed", async ({ cloud }) => {
  const app = sketch(cloud, notedSite);
  await app.up();
  app.set({ release: 2 });
  const calls = cloud.log.length;

  /** Edits a stack's file, expects `up` to refuse it and leave it so, and restores it. */
  async function refuses(stack: string, edit: (text: string) => string, code: number, message: RegExp) {
    const file = join(cloud.folder, `state/.pulumi/stacks/app/${stack}.json`);
    const original = readFileSync(file, "utf8");
    const edited = edit(original);
    expect(edited).not.toBe(original);
    writeFileSync(file, edited);
    expect((await app.up(code)).text).toMatch(message);
    if (stack === "dev") expect(readFileSync(file, "utf8")).toBe(edited);
    writeFileSync(file, original);
  }
  const record = (type: string, value: unknown) => (text: string) => {
    const stored = JSON.parse(text);
    for (const resource of stored.checkpoint.latest.resources)
      if (resource.type === `changeover:index:${type}`) resource.inputs.record = JSON.stringify(value);
    return JSON.stringify(stored);
  };

  await refuses(
    "dev",
    (text) => text.slice(0, text.length / 2),
    4,
    /state of stack dev is damaged[\s\S]*Restore an earlier/,
  );
  await refuses("dev", record("Ledger", { format: 1, data: { slots: 7 } }), 4, /Ledger::\d+ is damaged: "slots"/);
  await refuses("dev", record("Verified", { format: 3, data: {} }), 2, /written by a newer changeover \(format 3/);
  const entries = [{ kind: "started" }];
  const remedy = /journal is damaged[\s\S]*pulumi stack rm --force/;
  await refuses("dev.changeover", record("Journal", { format: 1, data: { whole: true, entries } }), 4, remedy);
  expect(cloud.transcript(calls)).toEqual([]);

  // Without its journal, a stack loses only its history.
  const removed = await launch("pulumi", ["stack", "rm", "--force", "--yes", "dev.changeover"], app.folder, app.env)
    .done;
  expect(removed).toMatchObject({ code: 0 });
  app.set({ release: 1 });
  expect((await app.up()).calls).toEqual([]);
});
