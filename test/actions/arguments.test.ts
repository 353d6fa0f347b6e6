import { generateKeyPairSync } from "node:crypto";
import { resolve } from "node:path";
import { inspect } from "node:util";
import * as pulumi from "@pulumi/pulumi";
import { expect, test } from "vitest";
import { ansible, http, local, prometheus, ssh, tcp } from "../../src/actions";
import { ChangeoverError } from "../../src/core/errors";
import { fingerprintOf, generation } from "../support/action-context";

const privateKey = generateKeyPairSync("ec", { namedCurve: "P-256" }).privateKey.export({
  type: "sec1",
  format: "pem",
});
const host = {
  host: "127.0.0.1",
  port: 1,
  user: "root",
  privateKey,
  jump: { host: "127.0.0.2" },
  connectTimeout: "1s",
};
const site = { kind: "changeover:files", path: "site", type: "folder", digest: "d", entries: {} };
const url = "http://127.0.0.1:1/";

// A difference here rebuilds every user's servers when they upgrade.
test.each([
  [
    ssh.run(host, "\uFEFFa\r\nb", { sudo: false, env: {}, reconnect: true }),
    "ssh.run",
    { host: "127.0.0.1", script: "a\nb" },
  ],
  [
    ssh.run(host, "a", { sudo: true, env: { A: 1 }, cwd: "/srv" }),
    "ssh.run",
    { host: "127.0.0.1", script: "a", sudo: true, env: { A: 1 }, cwd: "/srv" },
  ],
  [
    ssh.upload(host, site, "/a", { owner: "www", delete: true, sudo: "www" }),
    "ssh.upload",
    { host: "127.0.0.1", files: site, path: "/a", owner: "www", delete: true, sudo: "www" },
  ],
  [
    ssh.write(host, "/a", pulumi.secret("text"), { mode: "640" }),
    "ssh.write",
    { host: "127.0.0.1", path: "/a", content: "text", mode: "640" },
  ],
  [ssh.reboot(host), "ssh.reboot", { host: "127.0.0.1" }],
  [
    local.run("make", { cwd: resolve("app"), env: { A: "b" } }),
    "local.run",
    { script: "make", cwd: "app", env: { A: "b" } },
  ],
  [local.run([resolve("bin/x"), "-v"], { cwd: "/" }), "local.run", { command: ["bin/x", "-v"] }],
  [
    http.get("http://me:pw@a/b", { headers: { Authorization: "x", Accept: "y" }, requestTimeout: "1s", status: 200 }),
    "http.get",
    { url: "http://a/b", headers: { Accept: "y" } },
  ],
  [tcp.connect("a", 80, { connectTimeout: "1s" }), "tcp.connect", { host: "a", port: 80 }],
  [
    ansible.playbook(host, site, {
      playbook: "a.yml",
      vars: { a: 1 },
      secretVars: { b: "c" },
      groups: ["web"],
      tags: [],
    }),
    "ansible.playbook",
    { host: "127.0.0.1", files: site, playbook: "a.yml", vars: { a: 1 }, groups: ["web"] },
  ],
  [prometheus.query({ url, query: "up", min: 0, window: "1m" }), "prometheus.query", { url, query: "up", min: 0 }],
])("fingerprint %# is stable", async (action, name, fingerprint) => {
  expect(action.kind).toBe(`changeover:${name}`);
  expect(await fingerprintOf(action)).toStrictEqual(fingerprint);
});

test.each([
  [() => ssh.run({ ...host, username: "a" }, "x"), /connection has no option "username"/],
  [() => ssh.run({ ...host, host: undefined }, "x"), /connection.host is missing/],
  [() => ssh.run({ ...host, host: "root@a" }, "x"), /host must be a host name/],
  [() => ssh.run({ ...host, host: "-oProxyCommand=x" }, "x"), /host must be a host name/],
  [() => ssh.run({ ...host, host: privateKey }, "x"), /host must be a host name/],
  [() => ssh.run({ ...host, port: "22" }, "x"), /port must be a whole number/],
  [() => ssh.run({ ...host, jump: { ...host, user: privateKey } }, "x"), /jump.user must be/],
  [() => ssh.run({ ...host, connectTimeout: privateKey }, "x"), /connectTimeout must be a length of time/],
  [() => ssh.run({ ...host, hostKey: privateKey }, "x"), /hostKey must be a public key/],
  [() => ssh.run({ ...host, privateKey: privateKey.slice(0, 150) }, "x"), /is cut short/],
  [() => ssh.run({ ...host, privateKey: "ssh-ed25519 AAAAC3Nz me" }, "x"), /is a public key/],
  [() => ssh.run({ ...host, privateKey: "~/.ssh/id_rsa" }, "x"), /is a path/],
  [() => ssh.run({ ...host, privateKey: "PuTTY-User-Key-File-3: ssh-rsa" }, "x"), /PuTTY/],
  [() => ssh.run({ ...host, privateKey: "" }, "x"), /is empty/],
  [() => ssh.run(privateKey, "x"), /connection must be an object/],
  [() => ssh.run(host, `echo ${pulumi.output("a")}`), /Output in a plain template string/],
  [() => ssh.run(host, " \n"), /script must be text that is not empty/],
  [() => ssh.run(host, "x", { timeout: "1m" }), /timeout is an option of the step/],
  [() => ssh.run(host, "x", { env: { "A;b": "c" } }), /variable's name/],
  [() => ssh.run(host, "x", { env: { A: undefined } }), /env.A is missing/],
  [() => ssh.upload(host, "./site", "/a"), /what files\(\) returns/],
  [() => ssh.upload(host, site, ""), /path must be/],
  [() => ssh.upload(host, site, "/var/www/../../", { delete: true }), /home or a system folder/],
  [() => ssh.upload(host, site, "~/", { delete: true }), /home or a system folder/],
  [() => ssh.write(host, "/a", "x", { mode: 644 }), /octal digits as text/],
  [() => ssh.run(host, "x", { env: { A: Number.NaN } }), /env.A must be/],
  [() => ssh.run({ ...host, port: 2 ** 53 }, "x"), /port must be a whole number/],
  [() => http.get(url, { requestTimeout: "25d" }), /requestTimeout must be a length of time/],
  [() => local.run([]), /command\[0\] is missing/],
  [() => http.get("localhost/health"), /http:\/\/ or https:\/\/ URL/],
  [() => http.get(url, { headers: { A: "b\r\nC: d" } }), /headers.A must be one line/],
  [() => http.get(url, { ca: "./ca.pem" }), /text of a PEM certificate/],
  [() => http.get(url, { status: [] }), /status must be/],
  [() => tcp.connect("a:80", 80), /no user, port or scheme/],
  [() => prometheus.query({ url, query: "up" }), /no threshold/],
  [() => prometheus.query({ url, query: "up", min: 2, max: 1 }), /min above max/],
  [() => prometheus.query({ url, query: "up", min: 1, window: "1m", interval: "30s", minPassing: 4 }), /takes only 3/],
])("call %# is refused at once, without its private key: $1", (call, message) => {
  let error = null;
  try {
    call();
  } catch (thrown) {
    error = thrown;
  }
  expect(ChangeoverError.is(error)).toBe(true);
  expect(`${error.message} ${error.fix}`).toMatch(message);
  expect(inspect(error)).not.toContain(privateKey.split("\n")[1]);
});

test("Outputs are passed over at any depth, and what is beside them is still checked", () => {
  const later = pulumi.output("x");
  expect(ssh.run({ ...host, jump: later }, later, { env: { A: later } }).kind).toBeDefined();
  expect(http.get(later, { status: [200, later], headers: later }).kind).toBeDefined();
  expect(local.run([later, later], { env: { PATH: later } }).kind).toBeDefined();
  expect(() => http.get(later, { status: [later, 7] })).toThrow(/options.status\[1\] must be a whole number/);
  expect(() => prometheus.query({ url: later, query: later })).toThrow(/no threshold/);
});

test("what an Output hid is checked before the action runs", async () => {
  const error = await generation().error(ssh.run(pulumi.secret({ ...host, port: 0 }), pulumi.output("x")));
  expect(ChangeoverError.is(error)).toBe(true);
  expect(error.message).toBe("ssh.run's connection.port must be a whole number from 1 to 65535.");
});
