import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { describe, expect, test } from "vitest";
import { reveal } from "../../src/core/data.js";
import { files } from "../../src/steps/files.js";
import { folder, sharedServer } from "../support/action-fixtures.js";
import { driven, firstBuild } from "./driven.js";

const timing = { timeout: 120_000, retries: 100, interval: 1000, stableFor: 0 };
const served = (more) => ({ id: "web 1", unit: "web", outputs: null, steps: [], memory: {}, results: {}, ...more });
const look = `const look = defineAction("look", (args, { memory }) => {
  const seen = { args, memory: Object.fromEntries(memory) };
  memory.set("visited " + args, "yes");
  if (args.includes("10.0.0.66")) throw new Error(JSON.stringify(seen));
  return seen;
});`;

test("steps get today's addresses, the seal keeps its own, and a released address stops a step", async () => {
  const moved = { "10.0.0.1": "10.0.0.2", "10.0.0.2": "10.0.0.3", "10.0.0.9": "" };
  const memory = { "key 10.0.0.1": "mine", "key 10.0.0.9": "lost" };
  const seal = { fingerprint: { digests: {}, files: {} }, results: {}, memory };
  const stored = { urn: "urn:pulumi:dev::app::a:b:C::web", seal, birth: { unit: "web", number: 1, name: "web-1" } };
  const program = await driven(
    `${look}
    new Unit("web", { build: (gen) => gen.verify("check", look("10.0.0.1")) });
    const withPeers = (self, peers) => look([self, ...peers, "10.0.0.66"].join(" "));
    new Fleet("db", { size: 0, build() {}, cluster: { bootstrap: withPeers, join: withPeers, leave: withPeers } });`,
    { builds: { web: { ...firstBuild, mode: "update", stored, moved } } },
  );
  await program.call("idle");
  const draft = await program.call("draft", "web");
  const seen = { args: "10.0.0.2", memory: { "key 10.0.0.2": "mine" } };
  expect(draft.results.check).toEqual(seen);
  expect([draft.steps[0].args, draft.memory]).toEqual(["10.0.0.1", { ...memory, "visited 10.0.0.1": "yes" }]);

  const steps = ["10.0.0.1", "http://10.0.0.9/"].map((args) => ({
    phase: "retire",
    name: args,
    kind: "look",
    args,
    timing,
  }));
  const { results, failures } = await program.call("steps", served({ steps, memory, moved }), "retire");
  expect(results).toEqual({ "10.0.0.1": seen });
  expect(failures[0].message).toMatch(/^It was not run: the cloud has released the address 10.0.0.9 of web 1/);

  const peer = served({ id: "db/0 1", unit: "db", member: "0", outputs: "10.0.0.2", memory, moved });
  const self = served({ id: "db/1 1", unit: "db", member: "1", outputs: "10.0.0.5" });
  const [failure] = await program.call("membership", "join", self, [peer]);
  expect(JSON.parse(failure.message)).toEqual({ ...seen, args: "10.0.0.5 10.0.0.2 10.0.0.66" });
  const [refused] = await program.call("membership", "join", self, [{ ...peer, outputs: "10.0.0.9" }]);
  expect(refused.message).toContain("released the address 10.0.0.9 of db/0 1");
});

test("a stored step gets today's token and keeps its own secrets, and falls back to the stored token", async () => {
  const secretOf = (value) => ({ "4dabf18193072939515e22adb298388d": "1b47061264138c4ac30d75fd1eb44270", value });
  const build = async (number, token, today = {}) => {
    const program = await driven(
      `const leave = defineAction("leave", (args) => {
        if (args.token === "revoked") throw new Error("401");
        return args;
      });
      new Unit("web", {
        build(gen) {
          const vm = new Thing("vm", {}, { parent: gen });
          const token = pulumi.secret("${token}");
          gen.retire("leave", leave({ token, password: vm.password, url: pulumi.interpolate\`http://\${vm.address}/\${token}\` }));
        },
      });`,
      { builds: { web: { ...firstBuild, number } }, today },
      () => ({ address: `10.0.0.${number}`, password: secretOf(`password-of-${number}`) }),
    );
    await program.call("idle");
    return { ...program, seal: await program.call("draft", "web") };
  };
  const old = await build(1, "first");
  const own = { password: "password-of-1", url: "http://10.0.0.1/first" };
  const live = await build(2, "second");
  const retired = async (today) => {
    const program = await build(3, "unused", { web: today });
    return reveal((await program.call("steps", served(old.seal), "retire")).results.leave);
  };
  expect(await retired(live.seal)).toEqual({ ...own, token: "second" });
  expect(await retired(JSON.parse(JSON.stringify(live.seal).replaceAll("second", "revoked")))).toEqual({
    ...own,
    token: "first",
  });
});

describe("over SSH", () => {
  const lab = sharedServer();
  const hostname = (connection) => ({
    ...{ phase: "retire", name: "drain", timing },
    ...{ kind: "changeover:ssh.run", args: { connection, script: "hostname" } },
  });
  const pinOf = ({ host, server }, via = "") => ({ [`ssh.hostKey ${host.host}:22${via}`]: `* ${server.hostKey}\n` });
  const stepsOnly = async (host) => {
    const program = await driven("", { builds: {}, today: { web: { steps: [], host } } });
    await program.call("idle");
    return async (step, more) => {
      const { results, failures } = await program.call("steps", served({ steps: [step], ...more }), step.phase);
      return results.drain?.stdout ?? failures[0].message;
    };
  };
  function newKey() {
    const path = join(folder(), "key");
    execFileSync("ssh-keygen", ["-q", "-f", path, "-t", "ed25519", "-N", ""]);
    return readFileSync(path, "utf8");
  }

  test("a server that only a retire step logs in to has its key pinned before the seal", async () => {
    const program = await driven(
      `new Unit("web", { build(gen) {
        const vm = new Thing("vm", {}, { parent: gen });
        gen.retire("drain", ssh.run({ ...${JSON.stringify(lab.host)}, host: vm.address }, "true"));
      } });`,
      {},
      () => ({ address: lab.host.host }),
    );
    await program.call("idle");
    const { memory } = await program.call("draft", "web");
    expect(memory[`ssh.hostKey ${lab.host.host}:22`]).toContain(lab.server.hostKey.split(" ")[1]);
  });

  test("whichever of the stored login and today's the server knows is used, with no wait", async () => {
    const wrong = { ...lab.host, privateKey: newKey() };
    const memory = pinOf(lab);
    const [withRight, withWrong] = [await stepsOnly({ ...lab.host, host: "10.255.0.1" }), await stepsOnly(wrong)];
    const began = Date.now();
    expect(await withRight(hostname(wrong), { memory })).toBe("server");
    expect(await withRight(hostname({ ...lab.host, configFile: "/moved/config" }), { memory })).toBe("server");
    expect(await withWrong(hostname(lab.host), { memory })).toBe("server");
    // A refused key alone is tried for 20 seconds.
    expect(Date.now() - began).toBeLessThan(20_000);
  });

  test("today's jump host leads to the stored machine, and no stored step runs on a stranger", async () => {
    const other = await lab.another("other");
    const run = await stepsOnly({ ...lab.host, jump: other.host });
    const gone = { ...lab.host, host: "127.0.0.1", port: 1 };
    const via = " via 127.0.0.1:1";
    expect(await run(hostname({ ...lab.host, jump: gone }), { memory: pinOf(lab, via) })).toBe("server");

    const stranger = { host: lab.host, server: other.server };
    const playbook = {
      ...hostname(),
      kind: "changeover:ansible.playbook",
      args: { connection: lab.host, files: files(resolve(folder({ "site.yml": "- hosts: all" }))) },
    };
    const cases = [
      [{ ...hostname(lab.host), phase: "verify" }, { memory: pinOf(stranger) }],
      [playbook, { memory: pinOf(stranger) }],
      [hostname({ ...lab.host, hostKey: other.server.hostKey }), {}],
      [hostname({ ...lab.host, jump: gone }), { memory: pinOf(stranger, via) }],
      [hostname({ ...other.host, jump: lab.host }), { memory: pinOf(stranger) }],
      [hostname(other.host), { memory: pinOf(other), moved: { [other.host.host]: lab.host.host } }],
    ];
    for (const [index, [step, more]] of cases.entries())
      expect(await run(step, { id: `web ${index + 2}`, ...more })).toMatch(/^The host key of \S+ is not the /);
  });
});
