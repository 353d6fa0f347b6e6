import * as pulumi from "@pulumi/pulumi";
import { beforeAll, expect, test } from "vitest";
import { ssh } from "../../src/actions";
import { fingerprintOf } from "../support/action-context";
import { processesWith, sharedServer } from "../support/action-fixtures";

const world = sharedServer();
const old = {};
beforeAll(async () => {
  Object.assign(old, await world.another("old"));
  // The same account has another number on each server.
  const account = (id) => `useradd -m -p '*' -u ${id} app; echo 'app ALL=(ALL) NOPASSWD:ALL' >/etc/sudoers.d/app
    cp -r ~/.ssh ~app; chown -R app: ~app`;
  await Promise.all([old.server.run(account(2001)), world.server.run(account(2002))]);
});

const copy = (path, options = undefined) => ssh.copy(old.host, world.host, path, options);
const listing = (server, path) =>
  server.run(
    `cd -- "$(cat)"; find . -printf '%p %y %m %u:%g %l %n %Ts\\n' | sort; find . -type f -exec md5sum {} + | sort`,
    `${path}/.`,
  );
const litter = () => world.server.run("find /srv -name '.changeover*'");

test("a folder arrives with its owners, modes, links and times, and none of it is logged", async () => {
  await old.server.run(`mkdir -p /srv/state/{private,empty}; cd /srv/state
    echo 'the secret text' >private/key; head -c 20M /dev/urandom >large; ln large twin; ln -s private/key link
    echo >$'odd\\n* -name'; chmod 600 private/key; chmod 2750 private; chmod 710 .; chown -R app:www-data private
    touch -d 2020-01-01 large`);
  expect(await world.gen.run(copy("/srv/state"))).toEqual({ copied: true });
  expect(await listing(world.server, "/srv/state")).toBe(await listing(old.server, "/srv/state"));
  expect(world.gen.log).toMatch(/^Copied \/srv\/state from [\d.]+ to \/srv\/state \(\d+ bytes\)\.\n$/);
  expect(await litter()).toBe("");
});

test.each(["/srv/it's $(touch /pwned) `x` \\n *", "/srv/-rf/--help/", "/srv/line\nend\n", "~/né %s", "-x"])(
  "the path %j is text",
  async (path) => {
    const real = path.replace(/^(~\/|(?=-))/, "/root/");
    await old.server.run('to=$(cat); mkdir -p -- "$to"; echo here >"$to/file"', `${real}/`);
    await world.gen.run(copy(path));
    await world.gen.run(copy(path));
    expect(await world.server.readFile(`${real}/file`)).toBe("here\n");
    expect(world.gen.log).not.toContain("held before");
    for (const { server } of [old, world]) await server.run("[ ! -e /pwned ]");
  },
);

test("a second run brings the copy up to date, but never undoes what was written to it", async () => {
  await old.server.run("mkdir /srv/twice; echo 1 >/srv/twice/first");
  await world.gen.run(copy("/srv/twice"));
  await old.server.run("mv /srv/twice/{first,second}");
  await world.gen.run(copy("/srv/twice"));
  expect(await world.server.run("ls /srv/twice")).toBe("second\n");

  await world.server.run("echo 2 >/srv/twice/second");
  expect(await world.gen.run(copy("/srv/twice"))).toEqual({ copied: true });
  expect(await world.server.readFile("/srv/twice/second")).toBe("2\n");
  expect(world.gen.warnings).toEqual([expect.stringContaining("has been written to since")]);
});

test("what the destination held is set aside, also behind a link", async () => {
  await old.server.run("mkdir /srv/new; echo new >/srv/new/file");
  await world.server.run("mkdir /srv/real; echo mine >/srv/real/own; ln -s real /srv/linked");
  await world.gen.run(copy("/srv/new", { destination: "/srv/linked" }));
  expect(await world.server.run("ls /srv/real; readlink /srv/linked")).toBe("file\nreal\n");
  const [, aside] = /held before is now in (\S+)\./.exec(world.gen.log);
  expect(await world.server.readFile(`${aside}/own`)).toBe("mine\n");
});

test("a failure on either side leaves the destination as it was", async () => {
  await old.server.run(`mkdir /srv/partial; cd /srv/partial; head -c 30M /dev/zero >large; echo >closed
    chmod 0 closed; chown -R app: .`);
  await world.server.run(`mkdir -p /srv/small; mount -t tmpfs -o size=1m small /srv/small
    mkdir /srv/small/kept ~app/kept; echo kept | tee /srv/small/kept/file ~app/kept/file; chown -R app: ~app`);
  const full = await world.gen.error(copy("/srv/partial", { destination: "/srv/small/kept" }));
  expect(full.message).toContain(`The disk on ${world.host.host} is full`);
  await expect.poll(() => processesWith("tar -cf")).toEqual([]);

  // This archive is well formed. Only the sender knows that a file is missing from it.
  const asApp = [old.host, world.host].map((host) => ({ ...host, user: "app" }));
  const unread = await world.gen.error(ssh.copy(...asApp, "/srv/partial", { destination: "kept" }));
  expect(unread.message).toMatch(/closed: Cannot open: Permission denied/);
  expect(await world.server.run("find /srv/small ~app -name '.changeover*' -o -path '*/kept/*'")).toBe(
    "/srv/small/kept/file\n/home/app/kept/file\n",
  );
  await world.gen.run(ssh.copy(...asApp, "/srv/partial", { sudo: true }));
  expect(await listing(world.server, "/srv/partial")).toBe(await listing(old.server, "/srv/partial"));
});

test("a sender that dies halfway leaves no folder", async () => {
  const dying = await world.another("dying");
  await dying.server.run(`mkdir /srv/cut; head -c 1M /dev/zero >/srv/cut/file
    printf '#!/bin/sh\\n/usr/bin/tar "$@" | head -c 512; touch /sent; sleep 60' >/usr/local/bin/tar; chmod +x /usr/local/bin/tar`);
  const failing = world.gen.error(ssh.copy(dying.host, world.host, "/srv/cut"));
  await expect.poll(async () => (await dying.server.exec("[ -e /sent ]")).code).toBe(0);
  await dying.server.reboot();
  expect((await failing).message).toContain(`The copy on ${dying.host.host}`);
  expect(await world.server.run("find /srv -name '.changeover*' -o -name cut")).toBe("");
});

test("owners that cannot be kept, and places that cannot be replaced, are refused", async () => {
  await old.server.run("useradd stranger; install -d -o stranger /srv/theirs; mkdir /srv/roots");
  await world.server.run(`mkdir -p '/srv/holds 1/volume'; mount -t tmpfs volume '/srv/holds 1/volume'
    echo >/srv/file; ln -s /etc /srv/system`);
  const refusal = async (action) => (await world.gen.error(action)).message;
  const into = (destination) => refusal(copy("/srv/roots", { destination }));
  expect(await refusal(copy("/srv/theirs"))).toContain("the user stranger, which this server lacks");
  expect(
    await refusal(ssh.copy(old.host, { ...world.host, user: "app" }, "/srv/roots", { destination: "x" })),
  ).toContain("app may not give files to root:root. Pass { sudo: true }.");
  expect(await into("/srv/holds 1")).toContain("is or holds a mount point");
  expect(await into("/srv/file")).toContain("is not a folder");
  expect(await into("/srv/system")).toContain("/etc is a home or a system folder");
  expect(() => copy("/etc/")).toThrow("will not replace /etc/");
  expect(await litter()).toBe("");
});

test("both host keys are pinned", async () => {
  await old.server.run("mkdir /srv/pinned");
  await world.gen.run(copy("/srv/pinned"));
  const pins = [old, world].map(({ host }) => `ssh.hostKey ${host.host}:22`);
  const keys = pins.map((pin) => world.gen.memory.get(pin));
  expect(keys).toEqual([old, world].map(({ server }) => `* ${server.hostKey}\n`));
  for (const [index, pin] of pins.entries()) {
    await world.gen.endPass();
    world.gen.memory.set(pin, keys[1 - index]);
    expect((await world.gen.error(copy("/srv/pinned", { destination: "/srv/again" }))).message).toContain("host key");
    world.gen.memory.set(pin, keys[index]);
  }
});

test("a step that runs again, with no pin left, takes nothing from another machine at the sender's address", async () => {
  const first = await world.another("first");
  await first.server.run("mkdir /srv/stored; echo first >/srv/stored/file");
  const action = ssh.copy(first.host, world.host, "/srv/stored");
  await world.gen.run(action);
  await world.gen.endPass();
  world.gen.memory.clear();
  await world.cloud.delete(first.server.id);
  const second = await world.another("second");
  expect(second.host.host).toBe(first.host.host);
  await second.server.run("mkdir /srv/stored; echo second >/srv/stored/file");

  expect(await world.gen.run(action)).toEqual({ copied: true });
  expect(await world.server.readFile("/srv/stored/file")).toBe("first\n");
  expect(world.gen.warnings).toEqual([expect.stringMatching(/not copied again.*host key/)]);
});

test("no sender is no copy, but a sender that is missing is an error unless the copy is optional", async () => {
  expect(await world.gen.run(ssh.copy(undefined, world.host, "/srv/none"))).toEqual({ copied: false });
  const gone = { ...old.host, port: 9, connectTimeout: "200ms" };
  const senders = [
    [pulumi.output({}).host, "an Output that has no value"],
    [old.host, "/srv/none is not a folder"],
    [gone, "Cannot reach"],
    [world.host, "both the sender and the receiver"],
  ];
  for (const [from, said] of senders) {
    expect((await world.gen.error(ssh.copy(from, world.host, "/srv/none"))).message).toContain(said);
    expect(await world.gen.run(ssh.copy(from, world.host, "/srv/none", { optional: true }))).toEqual({ copied: false });
    expect(world.gen.warnings.at(-1)).toContain(said);
  }
  await world.server.run("[ ! -e /srv/none ]");
});

test("another sender is no reason to rebuild", async () => {
  const fingerprint = await fingerprintOf(copy("/srv/state"));
  expect(await fingerprintOf(ssh.copy(undefined, world.host, "/srv/state", { optional: true }))).toEqual(fingerprint);
  expect(await fingerprintOf(copy("/srv/other"))).not.toEqual(fingerprint);
});
