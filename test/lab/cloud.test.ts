import { spawn } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { attempt, run, startDaemon } from "../../lab/system.js";
import { request, startCloud } from "../support/lab.js";

test("faults strike the calls that they match, before or after the effect", async () => {
  const cloud = await startCloud({ bare: true });
  const before = cloud.faults.fail({ op: "create", name: /^web/ }, "pending event", { skip: 1, times: 2 });
  cloud.faults.fail({ type: "Thing" }, "lost answer", { when: "after" });
  for (const name of ["web-1", "web-2", "db", "web-2", "web-2", "web-2"])
    await cloud.createServer(name).catch(() => {});
  await expect(cloud.create("Thing", { name: "leak" })).rejects.toThrow("lost answer");

  expect(cloud.log.map(({ name, applied, error }) => [name, applied, error])).toEqual([
    ["web-1", true, undefined],
    ["web-2", false, "pending event"],
    ["db", true, undefined],
    ["web-2", false, "pending event"],
    ["web-2", true, undefined],
    ["web-2", false, 'a Server named "web-2" already exists'],
    ["leak", true, "lost answer"],
  ]);
  expect(before.hits).toBe(2);
  expect(cloud.resources().map(({ name }) => name)).toEqual(["web-1", "db", "web-2", "leak"]);

  const delay = cloud.faults.delay({ op: "delete" }, 600_000);
  const deleted = cloud.delete(cloud.server("db").id);
  expect(await delay.reached).toMatchObject({ name: "db", outcome: "pending" });
  expect(cloud.servers()).toHaveLength(3);
  delay.release();
  await deleted;
  expect([cloud.servers().length, cloud.peakServers]).toEqual([2, 3]);
});

test("a deployment can be killed inside a call, and the cloud lives on", async () => {
  const cloud = await startCloud();
  const project = cloud.project({
    "deploy.mjs": `
      import { Server, Thing } from "@changeover/lab";
      import { LocalWorkspace } from "@pulumi/pulumi/automation/index.js";
      const program = async () => void [new Server("vm", { name: "made" }), new Thing("unmade")];
      const stack = await LocalWorkspace.createStack({ projectName: "app", stackName: "dev", program });
      await stack.up();`,
  });
  const pauses = [cloud.faults.pause({ name: "made" }, { when: "after" }), cloud.faults.pause({ name: "unmade" })];
  const tree = ["--pid", "--fork", "--kill-child", "--mount-proc", "node", "deploy.mjs"];
  const child = spawn("unshare", tree, { cwd: project.folder, env: cloud.env, stdio: "inherit" });
  await Promise.all(pauses.map((pause) => pause.reached));
  child.kill("SIGKILL");
  await Promise.all(pauses.map((pause) => pause.abandoned));

  await expect
    .poll(() => cloud.transcript().sort())
    .toEqual(["create Server made (abandoned)", "create Thing unmade (abandoned)"]);
  expect(cloud.resources().map(({ name }) => name)).toEqual(["made"]);
  expect(await cloud.server("made").run("hostname")).toBe("made\n");
});

test("a cloud goes wholly when its process is killed", async () => {
  const script = `require("./build/lab").Cloud.start().then(async (cloud) => {
    await cloud.createServer("orphan");
    console.log(cloud.folder, "ready");
  })`;
  const { child, output } = await startDaemon(["node", "-e", script], /ready/);
  const [folder] = output.split(" ");
  const pids = readFileSync(`/proc/${child.pid}/task/${child.pid}/children`, "utf8").trim().split(" ");
  // Another test may take the same slot as soon as it is free, so watch a file of this cloud's.
  const marker = join(folder, "marker");
  writeFileSync(marker, "");
  const links = async () => (await run("ip", ["link"])).match(new RegExp(`lab\\d+-(${pids.join("|")})@`, "g"));
  expect(await links()).toHaveLength(1);

  child.kill("SIGKILL");
  await expect.poll(() => pids.filter((pid) => existsSync(`/proc/${pid}`))).toEqual([]);
  await expect.poll(links).toBeNull();
  expect(existsSync(marker)).toBe(false);
});

test("the load client counts failures, and stays in the lab", async () => {
  const cloud = await startCloud();
  const { outputs } = await cloud.create("FloatingIp");
  const load = cloud.load(`http://${outputs.address}/`);
  await expect.poll(() => load.report.requests).toBeGreaterThan(1);
  const { requests, failures, errors } = await load.stop();
  expect(failures).toBe(requests);
  expect(errors[0].message).toContain("ECONNREFUSED");
  expect(() => cloud.load("http://example.invalid/")).toThrow("not in the lab");
});

test("the S3 server asks for its keys", async () => {
  const cloud = await startCloud();
  const s3 = await cloud.startS3({ buckets: ["site"] });
  writeFileSync(join(s3.folder, "site/page"), "text");
  const remote = `:s3,provider=Other,endpoint='${s3.endpoint}',access_key_id=${s3.accessKey},secret_access_key=${s3.secretKey}`;
  expect(await attempt("env", ["-u", "AWS_CA_BUNDLE", "rclone", "cat", `${remote}:site/page`])).toMatchObject({
    stdout: "text",
  });
  expect((await request(`${s3.endpoint}/site/page`)).status).toBeGreaterThanOrEqual(400);
});
