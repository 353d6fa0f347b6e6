import { execFileSync, spawn } from "node:child_process";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished, test, vi } from "vitest";
import { ssh } from "../../src/actions";
import { ChangeoverError } from "../../src/core/errors";
import { generation } from "../support/action-context";
import { folder, listen, sharedServer } from "../support/action-fixtures";

const lab = sharedServer();
const hostname = async (host) => (await lab.gen.run(ssh.run(host, "hostname"))).stdout;
const refusal = (host, signal) => lab.gen.error(ssh.run(host, "true"), signal);

function newKey(...options) {
  const path = join(folder(), "key");
  execFileSync("ssh-keygen", ["-q", "-f", path, ...(options.length > 0 ? options : ["-t", "ed25519", "-N", ""])]);
  return { path, privateKey: readFileSync(path, "utf8"), publicKey: readFileSync(`${path}.pub`, "utf8") };
}

test.each([
  ["with a BOM and CRLF", (key) => `\uFEFF${key.replaceAll("\n", "\r\n")}`],
  ["quoted, with a literal \\n and no last newline", (key) => JSON.stringify(key.trim())],
  ["on one line", (key) => key.replaceAll("\n", " ")],
  ["in base64", (key) => Buffer.from(key).toString("base64")],
])("a key works %s", async (_, spell) => {
  expect(await hostname({ ...lab.host, privateKey: spell(lab.host.privateKey) })).toBe("server");
  expect(lab.gen.masked).toContain(spell(lab.host.privateKey));
});

test.each([[["-t", "ed25519", "-a", "1"]], [["-t", "ecdsa", "-m", "PEM"]]])(
  "a %j key takes a passphrase",
  async (kind) => {
    const passphrase = "open 'sesame' $x";
    const { privateKey, publicKey } = newKey(...kind, "-N", passphrase);
    await lab.server.run("cat >> /root/.ssh/authorized_keys", publicKey);
    const host = { ...lab.host, privateKey };
    expect((await refusal(host)).message).toMatch(/protected by a passphrase/);
    expect((await refusal({ ...host, passphrase: "wrong" })).message).toMatch(/does not unlock/);
    expect(await hostname({ ...host, passphrase })).toBe("server");
    expect(lab.gen.masked).toContain(passphrase);
  },
);

test("a damaged key, a wrong key, an unreachable host and a missing ssh each have their own error", async () => {
  const damaged = lab.host.privateKey.split("\n").toSpliced(2, 1).join("\n");
  expect((await refusal({ ...lab.host, privateKey: damaged })).message).toMatch(
    /cannot read the connection's privateKey/,
  );
  const quick = { ...lab.host, connectTimeout: "1ms" };
  const silent = await listen(createServer());
  const wrong = await refusal({ ...quick, privateKey: newKey().privateKey });
  expect(wrong.message).toMatch(/refused the connection's privateKey for the user root/);
  expect((await refusal({ ...quick, port: 1 })).message).toMatch(/^Cannot reach .*:1 over SSH .*Connection refused/);
  expect((await refusal({ ...quick, host: "127.0.0.1", port: silent })).message).toMatch(/^Cannot reach .*timed out/);
  vi.stubEnv("PATH", folder());
  onTestFinished(() => vi.unstubAllEnvs());
  const missing = await refusal({ host: lab.host.host });
  expect(ChangeoverError.is(missing)).toBe(true);
  expect(missing.message).toBe('The program "ssh" was not found on this machine.');
});

test("a step that ends while it waits says what it last saw", async () => {
  const stop = new AbortController();
  const failing = refusal({ ...lab.host, port: 1 }, stop.signal);
  await expect.poll(() => lab.gen.log).toContain("Waiting for SSH");
  stop.abort();
  expect((await failing).message).toMatch(/^Cannot reach .*Connection refused/);
});

test("the agent, a config file and a certificate each log in", async () => {
  const agent = join(folder(), "an agent");
  const daemon = spawn("ssh-agent", ["-D", "-a", agent], { stdio: "ignore" });
  onTestFinished(() => daemon.kill());
  await expect.poll(() => existsSync(agent)).toBe(true);
  const keyPath = lab.cloud.key.privateKeyPath;
  execFileSync("ssh-add", ["-q", keyPath], { env: { ...process.env, SSH_AUTH_SOCK: agent } });
  expect(await hostname({ host: lab.host.host, user: "root", agent })).toBe("server");

  const home = folder({ known_hosts: `${lab.host.host} ${newKey().publicKey}` });
  const [configFile, knownHosts] = [join(home, "config"), join(home, "known_hosts")];
  const before = readFileSync(knownHosts, "utf8");
  const habits = `RequestTTY force\nRemoteCommand tmux\nHashKnownHosts yes\nUserKnownHostsFile ${knownHosts}`;
  writeFileSync(configFile, `Host web\nHostName ${lab.host.host}\nUser root\nIdentityFile ${keyPath}\n${habits}`);
  expect(await hostname({ host: "web", configFile })).toBe("server");
  expect(readFileSync(knownHosts, "utf8")).toBe(before);

  const [authority, key] = [newKey(), newKey()];
  execFileSync("ssh-keygen", ["-q", "-s", authority.path, "-I", "test", "-n", "root", `${key.path}.pub`]);
  await lab.server.run("cat >> /root/.ssh/authorized_keys", `cert-authority ${authority.publicKey}`);
  const certificate = readFileSync(`${key.path}-cert.pub`, "utf8");
  expect(await hostname({ ...lab.host, privateKey: key.privateKey, certificate })).toBe("server");
});

test("a host key is pinned for one generation, and a new one may reuse the address", async () => {
  const first = await lab.another("first");
  await hostname(first.host);
  await lab.gen.endPass();
  await lab.cloud.delete(first.server.id);
  const second = await lab.another("second");
  expect(second.host).toEqual(first.host);
  expect((await refusal(second.host)).message).toMatch(/not the one that it had when this stack first connected/);
  expect((await refusal({ ...second.host, hostKey: first.server.hostKey })).message).toMatch(
    /not the connection's hostKey/,
  );
  expect(await hostname({ ...second.host, hostKey: second.server.hostKey })).toBe("second");
  await lab.gen.endPass();
  lab.gen = generation();
  expect(await hostname(second.host)).toBe("second");
});

test("a jump host has its own key, leads to IPv6 too, and may be rebuilt once the server is pinned", async () => {
  const key = newKey();
  const bastion = await lab.another("bastion", { sshKeys: [key.publicKey] });
  const jump = { ...bastion.host, privateKey: key.privateKey };
  const from = ssh.run({ ...lab.host, jump }, "echo $SSH_CLIENT");
  expect((await lab.gen.run(from)).stdout.split(" ")[0]).toBe(jump.host);
  expect(await hostname({ ...jump, host: "[::1]", jump })).toBe("bastion");
  expect((await refusal({ ...lab.host, port: 1, jump, connectTimeout: "1ms" })).message).toMatch(
    /jump host could not connect/,
  );
  await lab.gen.endPass();
  await lab.cloud.delete(bastion.server.id);
  await lab.another("bastion", { sshKeys: [key.publicKey] });
  expect((await refusal({ ...jump, host: "127.0.0.1", jump })).message).toMatch(/host key of .* is not the one/);
  expect((await lab.gen.run(from)).stdout.split(" ")[0]).toBe(jump.host);
  // Passing through the new machine does not make it trusted for a step of its own.
  expect((await refusal(jump)).message).toMatch(/host key of .* is not the one/);
});

test("it waits for sshd and for cloud-init, with a deadline, and for a reboot", async () => {
  const userData = "#!/bin/sh\nuntil [ -e /go ]; do sleep 0.05; done; sleep 0.3; touch /ready";
  const { server, host } = await lab.another("slow", { bootDelayMs: 500, userData });
  expect((await refusal({ ...host, cloudInit: "200ms" })).message).toMatch(
    /cloud-init .* had not finished after 200ms/,
  );
  expect(await hostname({ ...host, cloudInit: false })).toBe("slow");
  const waiting = lab.gen.run(ssh.run(host, "ls /ready"));
  await server.run("touch /go");
  expect(await waiting).toEqual({ stdout: "/ready" });

  await lab.gen.run(ssh.reboot(host));
  expect(server.boots).toBe(2);
  expect(await hostname(host)).toBe("slow");
  const idle = await lab.gen.error(ssh.reboot({ ...host, connectTimeout: "1ms" }, { command: "true" }));
  expect(idle.message).toMatch(/had not restarted/);
});

test("new host keys that a step makes are trusted, in later runs too", async () => {
  const { server, host } = await lab.another("rekeyed");
  const given = { ...host, hostKey: server.hostKey };
  const renew = "rm /etc/ssh/ssh_host_*; ssh-keygen -q -N '' -t ed25519 -f /etc/ssh/ssh_host_ed25519_key";
  await lab.gen.run(ssh.run(host, `${renew}; systemctl restart ssh`, { reconnect: true }));
  expect(await hostname(host)).toBe("rekeyed");
  // Only the private half is replaced, so the .pub file is wrong.
  await lab.gen.run(ssh.write(given, "/etc/ssh/ssh_host_ed25519_key", newKey().privateKey));
  await lab.gen.run(ssh.run(given, "systemctl restart ssh", { reconnect: true }));
  expect(await hostname(given)).toBe("rekeyed");

  await server.run(`mkdir /etc/systemd/system/ssh.service.d
    printf '[Service]\\nExecStartPre=/usr/bin/ssh-keygen -q -N "" -t ed25519 -f /etc/ssh/ssh_host_ed25519_key\\n' >/etc/systemd/system/ssh.service.d/keys.conf`);
  await lab.gen.run(ssh.run(host, "rm /etc/ssh/ssh_host_*"));
  await lab.gen.run(ssh.reboot(host));
  await lab.gen.endPass();
  lab.gen = generation(lab.gen.memory);
  expect(await hostname(host)).toBe("rekeyed");
  await lab.gen.endPass();
  await lab.cloud.delete(server.id);
  expect((await refusal((await lab.another("stranger")).host)).message).toMatch(/is not the one that it had/);
});

test("the stack's pin outlives a generation, and hostKey replaces it", async () => {
  const pins = new Map();
  const hostKeys = { get: async (name) => pins.get(name), set: async (name, _, keys) => void pins.set(name, keys) };
  const nextGeneration = async () => {
    await lab.gen.endPass();
    lab.gen = Object.assign(generation(), { hostKeys });
  };
  const lasting = await lab.another("lasting");
  await nextGeneration();
  await hostname(lasting.host);
  await nextGeneration();
  await lab.cloud.delete(lasting.server.id);
  const rebuilt = await lab.another("rebuilt");
  expect((await refusal(lasting.host)).message).toMatch(/is not the one that it had/);
  // A generation's own server starts afresh, and leaves the stack's pin alone.
  lab.gen.ownHost = lasting.host.host;
  expect(await hostname(lasting.host)).toBe("rebuilt");
  await nextGeneration();
  expect((await refusal(lasting.host)).message).toMatch(/is not the one that it had/);
  await hostname({ ...lasting.host, hostKey: rebuilt.server.hostKey });
  await nextGeneration();
  expect(await hostname(lasting.host)).toBe("rebuilt");
});

test("refused logins are paced, so that sshd's penalty stays under its 15 seconds", async () => {
  const { server, host } = await lab.another("strict");
  const wrong = { ...host, privateKey: newKey().privateKey, connectTimeout: "1ms" };
  const began = Date.now();
  for (let tries = 0; tries < 3; tries++) await refusal(wrong);
  const refusals = Number(await server.run("grep -c 'closed by authenticating user' /var/log/auth.log"));
  expect(refusals).toBeGreaterThanOrEqual(3);
  expect(refusals * 5000 - (Date.now() - began)).toBeLessThanOrEqual(10_000);
});

test("an error of cloud-init fails a new server for any login, and a warning does not", async () => {
  const userData = "#!/bin/sh\nuntil [ -e /go ]; do sleep 0.05; done; exit 3";
  const { server, host } = await lab.another("half", { userData });
  // As real versions do, it crashes for a user who may not read its configuration.
  await server.run(`for name in plain admin; do useradd -m -p '*' $name; cp -r ~/.ssh /home/$name; chown -R $name /home/$name; done
    echo 'admin ALL=(ALL) NOPASSWD: ALL' >>/etc/sudoers
    printf '#!/bin/sh\\n[ $(id -u) = 0 ] || { touch /tmp/$USER; echo PermissionError >&2; exit 1; }\\n[ ! -e /warn ] || exit 2\\nexec /usr/bin/cloud-init "$@"' >/usr/local/bin/cloud-init
    chmod +x /usr/local/bin/cloud-init`);
  const failing = Promise.all(["root", "admin", "plain"].map((user) => refusal({ ...host, user })));
  await server.run("until [ -e /tmp/plain ] && [ -e /tmp/admin ]; do sleep 0.05; done; touch /go");
  for (const error of await failing) {
    expect(error.message).toMatch(/^cloud-init failed on .*error/);
    expect(ChangeoverError.is(error)).toBe(true);
  }
  for (const next of [generation(lab.gen.memory), Object.assign(generation(), { phase: "retire" })]) {
    await lab.gen.endPass();
    lab.gen = next;
    expect(await hostname(host)).toBe("half");
    expect(lab.gen.log).toContain("cloud-init reported an error");
  }
  await lab.gen.endPass();
  await server.run("touch /warn");
  lab.gen = generation();
  expect(await hostname(host)).toBe("half");
  expect(lab.gen.log).toContain("cloud-init reported a warning");
});
