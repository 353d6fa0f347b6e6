import * as pulumi from "@pulumi/pulumi";
import fc from "fast-check";
import { expect, test } from "vitest";
import { sh, ssh } from "../../src/actions";
import { Frame } from "../../src/actions/ssh/frame";
import { processesWith, sharedServer } from "../support/action-fixtures";

const lab = sharedServer();
const output = async (script, options, host = lab.host) => (await lab.gen.run(ssh.run(host, script, options))).stdout;
const message = async (script, options, host = lab.host) =>
  (await lab.gen.error(ssh.run(host, script, options))).message;

test("a script runs in one shell, and stops at its first failure", async () => {
  expect(await output("cd /etc\nA=1\ncat\necho $PWD $A")).toBe("/etc 1");
  expect(await message("echo broken >&2\nfalse\ntouch /after")).toMatch(/code 1\.\nbroken\n.* line 2\.$/);
  expect((await lab.server.exec("test -e /after")).code).toBe(1);
  expect(await message("exit 255")).toMatch(/exited with code 255/);
  expect(await message("\nno-such-program")).toMatch(/^The program "no-such-program" is missing on/);
});

test("scripts run as people save them", async () => {
  expect(await output("\uFEFF#!/bin/bash -u\r\nif [[ é ]]; then\r\n  echo 'é \\n'\r\nfi\r\n")).toBe("é \\n");
  expect(await output("\n#!/usr/bin/env perl\nprint 6 * 7")).toBe("42");
  expect(await message("#!/bin/sh\nfalse\necho after")).toMatch(/code 1\.$/);
  expect(await output(`${"# padding\n".repeat(20_000)}echo long`)).toBe("long");
});

test("env, cwd and sudo reach the script, and no process has a secret as an argument", async () => {
  await lab.server.run(`useradd -m -p '*' deploy; cp -r /root/.ssh /home/deploy; chown -R deploy /home/deploy
    mkdir "/srv/it's here"; echo 'echo Welcome' > /home/deploy/.bashrc; chsh -s /bin/bash deploy`);
  const deploy = { ...lab.host, user: "deploy" };
  expect(await output("id -un", {}, deploy)).toBe("deploy");
  expect(await message("id", { sudo: true }, deploy)).toMatch(/must need no password/);
  await lab.server.run("echo 'deploy ALL=(ALL) NOPASSWD: ALL' >> /etc/sudoers");
  const script = sh`B=${"hush-two"}; touch /tmp/running; until [ -e /tmp/seen ]; do sleep 0.05; done; echo "$(id -un) $PWD $A $B"`;
  const running = output(script, { sudo: true, cwd: "/srv/it's here", env: { A: "hush-one\n'$x" } }, deploy);
  await expect.poll(async () => (await lab.server.exec("test -e /tmp/running")).code).toBe(0);
  expect(processesWith("hush-")).toEqual([]);
  await lab.server.run("touch /tmp/seen");
  expect(await running).toBe("root /srv/it's here hush-one\n'$x hush-two");
  expect(await output("id -un", { sudo: "nobody" }, deploy)).toBe("nobody");
});

test("all steps share one connection, until one asks to reconnect", async () => {
  const clients = await Promise.all(Array.from({ length: 14 }, () => output("sleep 0.5; echo $SSH_CLIENT")));
  expect(new Set(clients).size).toBe(1);
  expect(await output("echo $SSH_CLIENT", { reconnect: true })).toBe(clients[0]);
  expect(await output("echo $SSH_CLIENT")).not.toBe(clients[0]);
  expect(processesWith(lab.host.host).join()).toContain("ServerAliveInterval=15");
});

test("a flood of output leaves a bounded result", async () => {
  const result = await lab.gen.run(ssh.run(lab.host, "head -c 50000000 /dev/zero; echo; seq 100000"));
  expect(result.truncated).toBe(true);
  expect(result.stdout.length).toBeLessThanOrEqual(16 * 1024);
  expect(result.stdout).toMatch(/^9\d{4}\n[\d\n]+\n100000$/);
});

test("daemons neither hold their steps nor use up the sessions, and live to write more", async () => {
  const daemon =
    "until [ -e /tmp/go ]; do sleep 0.3; done; for n in 1 2 3; do echo a; echo b >&2; sleep 0.1; done; touch /tmp/daemons/$$";
  await lab.server.run("rm -f /tmp/go; mkdir -m 777 /tmp/daemons");
  const start = (sudo) => output(`nohup sh -c '${daemon}' &\necho started`, { sudo });
  const started = await Promise.all(Array.from({ length: 12 }, (_, index) => start(index === 0 && "nobody")));
  expect(started).toEqual(Array(12).fill("started"));
  await lab.gen.endPass();
  await lab.server.run("touch /tmp/go");
  await expect.poll(() => lab.server.run("ls /tmp/daemons | wc -l")).toBe("12\n");
  await expect.poll(() => processesWith("IFS= read -r code")).toEqual([]);
  expect(await lab.server.run("ls /dev/shm")).toBe("");
});

test("a check logs in afresh, so it notices a lock-out that other steps do not", async () => {
  const { host } = await lab.another("hardened");
  await output("sed -i '1i PermitRootLogin no' /etc/ssh/sshd_config; systemctl restart ssh", {}, host);
  expect(await output("echo still in", {}, host)).toBe("still in");
  lab.gen.phase = "verify";
  expect(await message("true", {}, { ...host, connectTimeout: "1ms" })).toMatch(/refused the connection's privateKey/);
  const before = processesWith(`-- ${lab.host.host}`);
  expect(await output("echo $SSH_CLIENT")).not.toBe(await output("echo $SSH_CLIENT"));
  expect(processesWith(`-- ${lab.host.host}`)).toEqual(before);
  lab.gen.phase = "check";
  expect(await output("echo $SSH_CLIENT")).not.toBe(await output("echo $SSH_CLIENT"));
  lab.gen.stepKind = "a workflow's function";
  expect(await output("echo $SSH_CLIENT")).toBe(await output("echo $SSH_CLIENT"));
});

test("a timeout stops the script on the server, and the connection serves on", async () => {
  const stop = new AbortController();
  const failing = lab.gen.error(ssh.run(lab.host, "sleep 174; true"), stop.signal);
  await expect.poll(() => processesWith("sleep 174")).toHaveLength(1);
  stop.abort();
  await failing;
  expect(processesWith(`-- ${lab.host.host} sh -c`)).toEqual([]);
  await expect.poll(() => processesWith("sleep 174")).toEqual([]);
  await expect.poll(() => lab.server.run("ls /dev/shm")).toBe("");
  expect(await output("echo next")).toBe("next");
});

test("a lost connection is never a success", async () => {
  const { server, host } = await lab.another("lost");
  const failing = message("echo began; sleep 60", {}, host);
  await expect.poll(() => lab.gen.log).toContain("began");
  await server.reboot();
  expect(await failing).toMatch(/lost its connection|code 143/);
});

test("ssh.write puts exact content in place, private if it is a secret", async () => {
  const content = "\uFEFFé\r\n\0$(x)'";
  await lab.gen.run(ssh.write(lab.host, "/srv/new/-a b", content));
  await lab.gen.run(ssh.write(lab.host, "~/token", pulumi.secret("hush\n")));
  await lab.gen.run(ssh.write(lab.host, "/srv/new/empty", "", { mode: "640", owner: "www-data:www-data" }));
  expect(await lab.server.readFile("/srv/new/-a b")).toBe(content);
  expect(await lab.server.run("cd /srv/new; stat -c '%a %U %s' ./-* /root/token empty; ls -A | wc -l")).toBe(
    "644 root 13\n600 root 5\n640 www-data 0\n2\n",
  );
  expect(lab.gen.masked).toContain("hush");
  expect((await lab.gen.error(ssh.write(lab.host, "/srv/new", "x"))).message).toMatch(/is a folder/);
});

test("ssh.write keeps a file's owner and mode, unless told otherwise or that would show a secret", async () => {
  await lab.server.run(`mkdir /srv/kept; cd /srv/kept; useradd -m -p '*' ann; cp -r ~/.ssh ~ann; chown -R ann . ~ann
    for name in plain secret given; do install -m 640 -o nobody -g www-data /dev/null $name; done; touch open`);
  const write = (name, content, options) => lab.gen.run(ssh.write(lab.host, `/srv/kept/${name}`, content, options));
  await write("plain", "a=1");
  await write("secret", pulumi.secret("hush"));
  await write("given", "a=1", { mode: "604", owner: "root" });
  await write("open", pulumi.secret("hush"));
  await write(".env", "a=1");
  const denied = await lab.gen.error(ssh.write({ ...lab.host, user: "ann" }, "/srv/kept/plain", "longer"));
  expect(denied.message).toMatch(/ann may not give the new file the owner/);
  expect(await lab.server.run("cd /srv/kept; stat -c '%a %U:%G %s' plain secret given open .env")).toBe(
    "640 nobody:www-data 3\n640 nobody:www-data 4\n604 root:www-data 3\n600 root:root 4\n600 root:root 3\n",
  );
});

test("a program's output is found however the stream is split", () => {
  const stream = Buffer.from("motd\x1e\x1eidout\x1ei\x1eid42 a b\nlater");
  fc.assert(
    fc.property(fc.uniqueArray(fc.nat(stream.length), { maxLength: stream.length }), (cuts) => {
      const seen = ["", ""];
      const frame = new Frame(
        Buffer.from("\x1eid"),
        (chunk) => (seen[0] += chunk),
        (chunk) => (seen[1] += chunk),
      );
      const ends = [...cuts.sort((a, b) => a - b), stream.length];
      for (const [index, end] of ends.entries()) frame.add(stream.subarray(ends[index - 1] ?? 0, end));
      expect([...seen, frame.status, frame.note]).toEqual(["motd\x1e", "out\x1ei", 42, "a b"]);
    }),
    { seed: 1 },
  );
});
