// One ES module handles secrets as carelessly as it can, and then everything that a run leaves is searched for them.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { deployment, treeOf } from "../support/changeover.js";
import { Cloud } from "../support/lab.js";

const fromConfig = "config-hunter2-Zq81";
const inProgram = "program-swordfish-Kx55";
const inScript = "script-opensesame-Vb37";
const inParam = "param-letmein-Jd42";
const structured = { "key-of-ana-Pw19": { pin: 48151623 } };

const program = `
import * as pulumi from "@pulumi/pulumi";
import lab from "@changeover/lab";
import { Param, Unit, call, local, sh, ssh } from "changeover";

const config = new pulumi.Config();
const password = config.requireSecret("password");
const token = pulumi.secret("${inProgram}");
const bad = await Promise.resolve(process.env.BAD);
const { publicKey, privateKey } = lab.keyPair();
password.apply((plain) => console.log("the program says", plain));
const tokens = config.requireSecretObject("tokens").apply((all) => (bad ? { ...all, "key-of-bo-Rt64": 1 } : all));
config.requireSecretObject("tokens").apply((all) => Object.entries(all).forEach(([key, { pin }]) => console.log(key, pin)));
const param = new Param("login", "${inParam}", { secret: true });
new lab.Thing("odd\\x1b[2K", { value: "postgres://app:" + param.value + "@db" + (bad ?? "") });
export const login = { user: "app", encoded: btoa("app:" + param.value) };

const web = new Unit("web", { inputs: { password, tokens, bad }, build(gen) {
  const vm = new lab.Server("vm", { name: gen.name, sshKeys: [publicKey] }, { parent: gen });
  const thing = new lab.Thing("thing", { value: token }, { parent: gen });
  const host = { host: vm.address, user: "root", privateKey };
  const echoed = gen.provision("remote", ssh.run(host, sh\`echo \${password} \${token} \${thing.secret} | tee /root/got; sleep 1\`));
  gen.provision("local", local.run(pulumi.interpolate\`echo key=\${pulumi.secret("${inScript}")}; sleep 1\`));
  gen.provision("later", ssh.run(host, "cat /root/got"));
  gen.provision("write " + param.value, ssh.write(host, "/root/login", param.value));
  gen.provision("new key", ssh.run(host, "ssh-keygen -q -t ed25519 -N '' -f /root/made; cat /root/made"));
  gen.provision("new token", ssh.run(host, "od -An -N12 -tx1 /dev/urandom | tr -d ' ' | tee /root/token"), { secret: true });
  if (bad) gen.verify("careless", call({ token }, ({ token }) => { throw new Error("refused " + token); }), { retries: 0 });
  gen.retire("drain", ssh.run(host, sh\`echo bye \${password}\`));
  return { address: vm.address, password, echoed: echoed.stdout };
} });
if (bad) new Unit("malformed", { build(gen) {
  gen.provision("login", ssh.run({ host: "127.0.0.1", privateKey, port: pulumi.output("twenty-two").apply((port) => port) }, "true"));
} });
new lab.DnsRecord("dns", { name: "www", value: web.outputs.address });
export const { address, echoed } = web.outputs;
export const exported = web.outputs.password;
`;

let cloud: Cloud;
let app: ReturnType<typeof deployment>;
const seen = { arguments: new Set(), runs: {} };
let secrets: string[];

function textIn(folder) {
  return readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map(({ parentPath, name }) => readFileSync(join(parentPath, name), "utf8"))
    .join("\n");
}

function noteArguments() {
  for (const pid of treeOf(process.pid)) {
    try {
      seen.arguments.add(readFileSync(`/proc/${pid}/cmdline`, "utf8"));
    } catch {
      // It has ended.
    }
  }
}

const leaked = (text) => secrets.filter((secret) => text.includes(secret));

beforeAll(async () => {
  cloud = await Cloud.start();
  app = deployment(
    cloud,
    { "index.js": program, "package.json": '{ "name": "app", "type": "module" }' },
    { ...cloud.env },
  );
  await app.pulumi("stack", "init");
  await app.pulumi("config", "set", "--secret", "password", fromConfig);
  await app.pulumi("config", "set", "--secret", "tokens", JSON.stringify(structured));
  const watching = setInterval(noteArguments, 300);
  seen.runs.good = await app.json("up", "--yes");
  clearInterval(watching);
  app.env.BAD = "1";
  seen.runs.bad = await app.up(1);
  seen.runs.history = await app.json("history");
  seen.runs.status = await app.json("status");
  const generated = cloud.resources("Thing").map(({ outputs }) => outputs.secret);
  const [token, made] = await Promise.all(
    ["token", "made"].map((name) => cloud.servers()[0].readFile(`/root/${name}`)),
  );
  const keys = [cloud.key.privateKey, made].flatMap((key) => key.split("\n").slice(2, 4));
  const parts = ["key-of-ana", "key-of-bo", "48151623", btoa(`app:${inParam}`), token.trim()];
  secrets = [fromConfig, inProgram, inScript, inParam, ...parts, ...generated, ...keys];
});
afterAll(() => cloud.stop());

test("the server gets the secrets", async () => {
  expect(seen.runs.good.code, seen.runs.good.text).toBe(0);
  expect(await cloud.servers()[0].readFile("/root/got")).toContain(`${fromConfig} ${inProgram} secret-`);
  expect((await cloud.servers()[0].run("stat -c %a /root/login")).trim()).toBe("600");
});

test("a name cannot steer the terminal", () => {
  expect(seen.runs.bad.text).toContain("odd\\u001b[2K");
  expect(seen.runs.bad.text).not.toContain("\x1b");
});

test("no output, event, error or history shows one", () => {
  for (const [name, { text }] of Object.entries(seen.runs)) expect(leaked(text), name).toEqual([]);
  expect(seen.runs.good.text).toContain("the program says [secret]");
  expect(seen.runs.bad.text).toContain("refused [secret]");
  expect(seen.runs.history.text).toContain("[secret] [secret] [secret]");
});

test("a malformed connection is reported without its private key", () => {
  expect(seen.runs.bad.text).toMatch(/malformed 1: provision "login" failed\n.*port/);
  expect(seen.runs.bad.text).not.toContain("PRIVATE KEY");
});

test("no stored state or log holds one", () => {
  const [state, home] = [textIn(join(cloud.folder, "state")), textIn(app.env.HOME)];
  expect(state).toContain("changeover:index:Verified");
  expect(home).toContain("[secret] [secret] [secret]");
  expect(leaked(state + home)).toEqual([]);
});

test("no process had one among its arguments", () => {
  const all = [...seen.arguments].join("\n");
  expect(all).toContain("sleep\u00001");
  expect(leaked(all)).toEqual([]);
});

test("one secret output leaves the others plain", async () => {
  const { address } = cloud.servers()[0];
  const blind = { address, echoed: "[secret]", exported: "[secret]", login: { user: "app", encoded: "[secret]" } };
  expect(seen.runs.status.last.status.outputs).toEqual(blind);
  expect(JSON.parse((await app.pulumi("stack", "output", "--json")).stdout)).toEqual(blind);
  expect((await app.pulumi("stack", "output", "exported", "--show-secrets")).stdout).toBe(`${fromConfig}\n`);
});
