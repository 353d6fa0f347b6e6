import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { allCases } from "../support/all-cases.js";
import { fleetExample, killAt } from "../support/fleet.js";
import { startCloud } from "../support/lab.js";

const timeout = 900_000;
const encoded = (text) => Buffer.from(text).toString("base64");

async function ask(address, path, body = {}) {
  const response = await fetch(`http://${address}:2379/v3/${path}`, {
    method: "POST",
    body: JSON.stringify(body),
    signal: AbortSignal.timeout(5000),
  });
  if (!response.ok) throw new Error(`${address} answered ${response.status}`);
  return response.json();
}

/** Asks each server in turn until one answers, as etcd's clients do. */
async function askAny(cloud, path, body?) {
  for (const { address } of cloud.servers().filter(({ running }) => running)) {
    const answer = await ask(address, path, body).catch(() => undefined);
    if (answer) return answer;
  }
}

const addressOf = ({ peerURLs }) => new URL(peerURLs[0]).hostname;

/** Writes keys, and notes after each how many members have a vote and how many of those run. */
function startClient(cloud) {
  const seen = { acknowledged: [], quorums: new Set<string>() };
  const deadline = Date.now() + timeout;
  let stopped = false;
  const runs = (member) =>
    fetch(`http://${addressOf(member)}:2379/version`)
      .then((response) => response.text())
      .then(Boolean, () => false);
  const done = (async () => {
    for (let count = 0; !stopped && Date.now() < deadline; count++) {
      const key = encoded(`key/${count}`);
      if (await askAny(cloud, "kv/put", { key, value: key })) seen.acknowledged.push(key);
      const voters = (await askAny(cloud, "cluster/member/list"))?.members.filter(({ isLearner }) => !isLearner);
      if (voters)
        seen.quorums.add(`${(await Promise.all(voters.map(runs))).filter(Boolean).length} of ${voters.length}`);
      await sleep(200);
    }
  })();
  const stop = () => {
    stopped = true;
    return done;
  };
  onTestFinished(stop);
  return { seen, stop };
}

test.runIf(allCases)(
  "etcd is wholly replaced under writes, with a dead member and through a kill",
  { timeout },
  async () => {
    const cloud = await startCloud();
    const app = fleetExample(cloud, "etcd");
    const members = async () => (await askAny(cloud, "cluster/member/list")).members;
    await app.up();
    const old = cloud.servers().map(({ id }) => id);
    const dead = cloud.servers().find(({ name }) => name.includes("etcd-c"));
    expect(await members()).toHaveLength(3);
    const client = startClient(cloud);
    await expect.poll(() => client.seen.acknowledged.length).toBeGreaterThan(0);

    await dead.kill();
    const from = cloud.log.length;
    const refused = await app.run("replace", "etcd[a]", "--yes");
    expect(refused.text).toContain("would leave 1 healthy of the 2 that etcd needs. Not healthy: etcd[c] 1.");
    expect([refused.code, cloud.transcript(from)]).toEqual([1, []]);

    // The dead member goes first. The kill comes when the cluster knows of the next successor, which has not started.
    await app.pulumi("config", "set", "edition", "2");
    const killed = await killAt(app, /✓ etcd\[a\] \d +join 1 of 4/);
    expect(killed).toMatch(/✓ etcd\[c\] 1 +leave.*✓ etcd\[c\] 2 +join 4 of 4/s);
    expect(cloud.log[from]).toMatchObject({ op: "delete", id: dead.id });
    expect((await members()).filter(({ isLearner }) => isLearner)).toHaveLength(1);
    const writes = client.seen.acknowledged.length;
    await app.up();
    await client.stop();

    const addresses = cloud.servers().map(({ address }) => address);
    expect(cloud.servers().filter(({ id }) => old.includes(id))).toEqual([]);
    expect(addresses).toHaveLength(3);
    expect((await members()).map(addressOf).sort()).toEqual(addresses.sort());
    expect(cloud.peakServers).toBe(4);
    expect(client.seen.quorums).toContain("2 of 3");
    for (const quorum of client.seen.quorums) {
      const [running, voters] = quorum.split(" of ").map(Number);
      expect(running, quorum).toBeGreaterThan(voters / 2);
    }
    expect(client.seen.acknowledged.length).toBeGreaterThan(writes);
    for (const address of addresses) {
      const { kvs } = await ask(address, "kv/range", { key: encoded("key/"), range_end: encoded("key0") });
      expect(kvs.map(({ value }) => value)).toEqual(expect.arrayContaining(client.seen.acknowledged));
    }

    // Each member has other peers than it joined with, and that is no change.
    expect((await app.run("preview")).text).toContain("has no changes");
  },
);
