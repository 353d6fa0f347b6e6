import { once } from "node:events";
import { connect } from "node:net";
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { allCases } from "../support/all-cases.js";
import { request, startCloud, until } from "../support/lab.js";
import { during, recipePage } from "../support/recipe.js";
import { startRegistry } from "../support/registry.js";

test.runIf(allCases)("the container host", { timeout: 600_000 }, async () => {
  const cloud = await startCloud();
  const registry = await startRegistry(cloud);
  const release = async (tag) => (await registry.push(`app:${tag}`, { "www/index.html": tag })).image;
  const app = recipePage(cloud, "container-host", { image: await release("one"), ports: '{ "80": 8080 }' });
  await app.follow();
  const load = cloud.load(`http://${app.address()}/`, { intervalMs: 100 });
  const replace = async (config) => {
    const old = cloud.serving().name;
    app.configure(config);
    const ended = await app.up();
    expect(cloud.serving().name).not.toBe(old);
    expect(cloud.servers()).toHaveLength(1);
    return ended;
  };

  const image = await release("two");
  const old = cloud.serving();
  const move = cloud.faults.pause({ op: "update", type: "FloatingIp" });
  const replacing = replace({ image });
  // A client that connected just before the move is waited for, and gets its answer from the old container.
  await during(replacing, move.reached);
  const slowClient = connect(80, app.address());
  await once(slowClient, "connect");
  move.release();
  const draining = () => old.run("cat /proc/[0-9]*/cmdline 2>/dev/null | tr '\\0' ' ' | grep -c 'slee[p] 1'");
  await during(replacing, until("the drain", draining));
  slowClient.write("GET / HTTP/1.0\r\n\r\n");
  expect(await text(slowClient)).toMatch(/\r\n\r\none$/);
  await replacing;
  expect(await cloud.serving().run("podman ps --format '{{.Image}}'")).toBe(`${image}\n`);

  const otherPort = `http://${app.address()}:8000/`;
  await expect(request(otherPort)).rejects.toThrow("ECONNREFUSED");
  await replace({ ports: { 80: 8080, 8000: 8080 } });
  expect((await request(otherPort)).body).toBe("two");

  const { name } = cloud.serving();
  app.configure({ image: `${registry.host}/app:never-pushed` });
  expect((await app.up(1)).text).toContain("manifest unknown");
  expect(cloud.serving().name).toBe(name);

  expect(await load.stop()).toMatchObject({ errors: [], sequence: ["one", "two"] });
});
