import { execFileSync } from "node:child_process";
import { readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { expect, test } from "vitest";
import { allCases } from "../support/all-cases.js";
import { cli, deployment, launch } from "../support/changeover.js";
import { folders, startCloud } from "../support/lab.js";

const { preview, shell, up } = createRequire(import.meta.url)("../../dist");

/** The variables that start with EDIT_ stand for edits that leave the program's text as it is. */
const program = `
const lab = require("@changeover/lab");
const pulumi = require("@pulumi/pulumi");
const { Unit, local, ssh } = require("changeover");
const { publicKey, privateKey } = lab.keyPair();
const config = new pulumi.Config();
const { env } = process;

const web = new Unit("web", {
  keepPrevious: env.EDIT_OPTION ? "2h" : "1h",
  inputs: { disk: config.getNumber("disk") ?? 10, token: pulumi.secret(env.EDIT_SECRET ? "pin 4712" : "pin 4711") },
  build(gen) {
    const vm = new lab.Server("vm", { name: gen.name, sshKeys: [publicKey] }, { parent: gen });
    const host = { host: vm.address, user: "root", privateKey };
    gen.provision("install", ssh.run(host, "echo first\\n" + (config.get("script") ?? "true")));
    gen.verify("up", local.run("true " + (env.EDIT_CHECK ?? "")), { timeout: env.EDIT_LIMIT ? "2m" : "1m" });
    gen.retire("drain", local.run("true " + (env.EDIT_RETIRE ?? "")));
    return { id: vm.id, address: vm.address };
  },
});
new lab.DnsRecord("dns", { name: "www", value: web.outputs.address.apply((address) => address) });
web.confirm("public", local.run("true " + (env.EDIT_CONFIRM ?? "")));
exports.note = env.EDIT_OUTPUT ?? "none";
`;

function commit(folder) {
  const git = (...args) => execFileSync("git", args, { cwd: folder, encoding: "utf8" }).trim();
  git("init", "-q");
  git("add", ".");
  git("-c", "user.name=a", "-c", "user.email=a@example.com", "commit", "-qm", "a release");
  return git("rev-parse", "HEAD");
}

const files = { "index.js": program, ".gitignore": "node_modules\n" };
const typed = (app, ...args) =>
  launch(process.execPath, [cli, args[0], "--stack", "dev", ...args.slice(1)], app.folder, app.env).done;

test("a saved plan is applied from another checkout, and refused after any edit; then the server gives a shell", async () => {
  const cloud = await startCloud();
  const app = deployment(cloud, files);
  const file = join(cloud.folder, "plan.json");
  const planned = await app.run("preview", "--diff", "--markdown", "--out", file, "-c", "disk=20");
  expect(planned.stdout).toMatch(/^### Plan for stack `dev`\n\n```diff\n\+ +web 1: new/);
  expect(planned.stdout).toMatch(/inputs.disk: 20\n\+ +inputs.token: \[secret\]/);
  const saved = readFileSync(file, "utf8");
  expect(saved + planned.text).not.toContain("4711");
  // A digest in the clear would let anyone test a guess.
  expect(JSON.stringify(JSON.parse(saved).plan)).not.toMatch(/[\da-f]{12}/);

  const refusal = async (env = {}) => {
    const error = await up({ cwd: app.folder, stack: "dev", plan: file, env: { ...cloud.env, ...env } }).catch(
      (e) => e,
    );
    return `${error.code}: ${error.message}`;
  };
  // The preview is the same, since the address is not known yet.
  app.write({ "index.js": program.replace("(address) => address", '(address) => address + "0"') });
  expect.soft(await refusal()).toMatch(/^plan-stale: .* the program has been edited/);
  app.write({ "index.js": program });
  for (const edit of allCases ? ["SECRET", "OPTION", "CHECK", "LIMIT", "RETIRE", "CONFIRM", "OUTPUT"] : ["SECRET"])
    expect.soft(await refusal({ [`EDIT_${edit}`]: "x" }), edit).toMatch(/^plan-stale: .* what the program declares/);
  expect(cloud.log).toEqual([]);

  const settings = readFileSync(join(app.folder, "Pulumi.dev.yaml"), "utf8");
  const checkout = {
    ...files,
    "index.js": `// On Windows\n${program}`.replaceAll("\n", "\r\n"),
    "Pulumi.dev.yaml": settings,
  };
  const other = deployment(cloud, checkout, { ...cloud.freshEnv(), GITHUB_ACTOR: "alice" });
  const origin = { by: "alice", source: { commit: commit(other.folder), dirty: false } };
  const applied = await other.json("up", "--plan", file);
  expect(applied.code, applied.text).toBe(0);
  const [server] = cloud.servers();
  expect(applied.last.result.status.units[0].generations).toMatchObject([{ origin, address: server.address }]);

  const session = await typed(app, "ssh", "web", "--", "sh", "-c", 'echo "$0 on $(hostname)"; exit 7', "a  'b");
  expect(session).toMatchObject({ code: 7, stdout: `a  'b on ${server.name}\n`, stderr: "" });
  if (!allCases) return;

  expect((await other.json("history")).last.history[0]).toMatchObject({ command: "up --plan", ...origin });
  const from = cloud.log.length;
  expect(await refusal()).toMatch(/^plan-stale: .* the stack has changed/);
  writeFileSync(file, saved.replace('"create"', '"same"'));
  expect(await refusal()).toMatch(/^invalid-input: .* has been edited/);
  writeFileSync(file, saved.replace(/("secure": "v1:[^:]+:)..../, "$1AAAA"));
  expect(await refusal()).toMatch(/^invalid-input: .* has been edited/);
  await app.run("preview", "--out", file, "--replace", "web");
  expect((await app.run("up", "--plan", file, "--delete-data", "web")).stderr).toContain("--delete-data would change");
  expect((await app.run("up", "--plan", file, "-c", "unread=1")).stderr).toContain("the configuration has changed");
  expect(cloud.transcript(from)).toEqual([]);
  // The plan carries --replace.
  expect((await other.json("up", "--plan", file)).last.result.status.units[0].generations).toMatchObject([
    { number: 2 },
    {},
  ]);
});

test.runIf(allCases).each(["Pulumi Cloud", "the oldest CLI"])("-c and a saved plan work on %s", async (setting) => {
  const cloud = await startCloud({ bare: true });
  const env =
    setting === "Pulumi Cloud"
      ? (await cloud.startService()).env
      : { PATH: `${folders().oldestCli}:${cloud.env.PATH}` };
  const thing =
    'new (require("@changeover/lab").Thing)("thing", { value: new (require("@pulumi/pulumi").Config)().require("v") });';
  const app = deployment(cloud, { "index.js": thing }, { ...cloud.env, ...env });
  const value = `a=b, "c" 'd' é`;
  expect((await app.run("preview", "--diff", "-o", "plan.json", "-c", `v=${value}`)).text).toContain(
    JSON.stringify(value),
  );
  expect(await app.run("preview", "-c", "a:b:c=1")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("-c key=value"),
  });
  const applied = await app.run("up", "--plan", "plan.json");
  expect(applied.code, applied.text).toBe(0);
  expect(cloud.resources("Thing")[0].inputs.value).toBe(value);
});

test.runIf(allCases)("a failed release is looked into, mended, rolled back, and then planned again", async () => {
  const cloud = await startCloud();
  const app = deployment(cloud, files);
  const options = { cwd: app.folder, stack: "dev", env: cloud.env };
  await app.up();

  const waiting = "echo waiting; until [ -e /go ]; do sleep 0.1; done; echo last; false";
  const running = app.start("up", "--yes", "--keep-failed", "-c", `script=${waiting}`);
  await expect.poll(() => running.seen.text, { timeout: 90_000 }).toMatch(/web 2 +provision install/);
  const following = app.start("logs", "--follow");
  await expect.poll(() => following.seen.text, { timeout: 60_000 }).toContain("│ first\n  │ waiting\n");
  // Another run holds the stack, and the generation has no seal.
  expect((await typed(app, "ssh", "web", "2", "--", "touch /go")).code).toBe(0);
  expect((await running.done).code).toBe(1);
  expect((await following.done).stdout).toMatch(
    /│ last\n.*\n✗ web 2 +provision install.*\n.*code 1\.\n\n.* up +failed/,
  );
  const elsewhere = { ...app, env: cloud.freshEnv() };
  expect.soft((await typed(elsewhere, "logs")).stdout).toMatch(/│ last\n.*\n✗ web 2[\s\S]*on the machine that ran it/);
  expect.soft(await typed(elsewhere, "ssh", "web 2", "--", "ls /go")).toMatchObject({ code: 0, text: "/go\n" });
  expect((await app.json("history")).last.history[0].outcome).toBe("failed");

  await app.up(0, "-c", "script=echo mended", "-c", "disk=16000");
  expect((await app.run("rollback", "web", "--yes")).code).toBe(0);
  expect.soft((await app.run("status")).stdout).toMatch(/A rollback left web 3\. Unless/);
  const plan = await preview({ ...options, diff: true });
  expect.soft(plan.warnings).toEqual([expect.stringMatching(/left web 3\. The program still describes the release/)]);
  expect.soft(plan.diff[0].changes).toEqual([
    { path: "inputs.disk", kind: "changed", before: "10", after: "16000" },
    { path: "provision.install.script", kind: "changed", before: "echo first\ntrue", after: "echo first\necho mended" },
  ]);
  const reverted = await preview({ ...options, config: { script: "true", disk: "10" } });
  expect.soft(reverted).toMatchObject({ hasChanges: false, warnings: [] });

  // The key is rotated: the server takes only the new one, and only the program has it.
  const key = join(cloud.folder, "rotated");
  execFileSync("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-f", key]);
  await shell("web", {
    ...options,
    command: `echo '${readFileSync(`${key}.pub`, "utf8")}' >/root/.ssh/authorized_keys`,
  });
  const rotated = { ...options, env: { ...cloud.env, LAB_PRIVATE_KEY_PATH: key } };
  expect(await shell("web", { ...rotated, command: ["echo", "in"] })).toEqual({
    exitCode: 0,
    sessions: [{ generation: "web 1", exitCode: 0, stdout: "in\n", stderr: "" }],
  });

  // Another machine has the address.
  const [{ id, address }] = cloud.servers();
  await cloud.delete(id);
  expect((await cloud.createServer("stranger")).address).toBe(address);
  const refused = await typed(app, "ssh", "web", "--", "echo in");
  expect(refused).toMatchObject({ code: 255, stdout: "", stderr: expect.stringContaining("The host key of") });
});

test.runIf(allCases)("a command runs on every member of a fleet, also when one is down", async () => {
  const cloud = await startCloud();
  const app = deployment(cloud, {
    "index.js": `
const lab = require("@changeover/lab");
const { publicKey, privateKey } = lab.keyPair();
new (require("changeover").Fleet)("work", { size: 3, build(gen) {
  const vm = new lab.Server("vm", { name: gen.name, sshKeys: [publicKey] }, { parent: gen });
  gen.host({ host: vm.address, user: "root", privateKey });
} });`,
  });
  await app.up();
  const all = await typed(app, "ssh", "work", "--", "hostname | cut -c1-6; hostname | grep -qv work-1");
  expect(all).toMatchObject({ code: 1, stdout: "work[0] 1 │ work-0\nwork[1] 1 │ work-1\nwork[2] 1 │ work-2\n" });
  expect(all.stderr).toContain("work[1] 1: The command exited with code 1.");
  expect((await typed(app, "ssh", "work")).stderr).toContain("a shell can be on only one");

  await cloud.delete(cloud.servers().find(({ name }) => name.startsWith("work-0")).id);
  const rest = await typed(app, "ssh", "work", "--all-at-once", "--", "echo up");
  expect(rest.stdout.trim().split("\n").sort()).toEqual(["work[1] 1 │ up", "work[2] 1 │ up"]);
  expect(rest).toMatchObject({ code: 255, stderr: expect.stringContaining("work[0] 1: Cannot reach") });
});
