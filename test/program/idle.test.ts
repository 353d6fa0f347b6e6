import * as http from "node:http";
import { createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { listen } from "../support/action-fixtures.js";
import { driven, firstBuild } from "./driven.js";

test("whatever actions and watched functions leave open, the program goes idle and ends", async () => {
  const deafPort = await listen(createServer({ pauseOnConnect: true }));
  const program = await driven(`
    const { once } = require("node:events");
    const connect = async (port) => {
      const socket = net.connect(port, "127.0.0.1").on("error", () => {});
      await once(socket, "connect");
      return socket;
    };
    const tick = () => void setInterval(() => {}, 50);
    const leftovers = {
      timer: tick,
      immediates: function again() { setImmediate(again); },
      child: () => void require("node:child_process").spawn("cat"),
      worker() {
        new (require("node:worker_threads").Worker)("setInterval(() => {}, 50)", { eval: true }).on("message", () => {});
      },
      async server() {
        const server = net.createServer((socket) => socket.on("data", tick)).listen(0, "127.0.0.1");
        await once(server, "listening");
        const accepted = once(server, "connection");
        (await connect(server.address().port)).write("hello");
        await once((await accepted)[0], "data");
      },
      shared: async (_, { share }) => void (await share("pool", () => connect(${deafPort}), () => new Promise(tick))),
      "shared again": async (_, { share }) => void (await share("pool")).ref(),
      "stalled write": async () => void (await connect(${deafPort})).write(Buffer.alloc(64 << 20)),
      async deaf(_, { attempt, signal }) {
        signal.addEventListener("abort", tick);
        while (attempt === 1) await sleep(20);
      },
    };
    new Unit("web", {
      inputs: watch.value("release", () => (tick(), 1)),
      build(gen) {
        for (const [name, run] of Object.entries(leftovers))
          gen.provision(name, call(null, run), name === "deaf" ? { timeout: "50ms", retries: 1, interval: "1ms" } : {});
      },
    });`);
  expect(await program.call("idle")).toMatchObject({ builds: { web: { phase: "ready" } } });
  expect(program.reports.filter(({ status }) => status === "passed")).toHaveLength(9);
  await program.serve("web");
  expect(await program.leave()).toBe(0);
});

test("the program is busy with what follows from a step's result, and one unit does not wait for another", async () => {
  const order = [];
  const program = await driven(
    `
    new Unit("slow", { build: (gen) => void new Thing("disk", {}, { parent: gen }) });
    new Unit("web", {
      build(gen) {
        const result = gen.provision("ask", call(null, async () => (await pulumi.log.info("asking"), sleep(100, "a"))));
        result.apply(async (name) => new Thing(await sleep(200, name), {}, { parent: gen }));
        gen.provision("next", call(result, (name) => name));
      },
    });`,
    { builds: { web: firstBuild, slow: firstBuild } },
    async (name) => {
      if (name === "disk") await expect.poll(() => order, { timeout: 30_000 }).toContain("a");
      if (name === "a") await sleep(500);
      order.push(name);
    },
  );
  const { builds } = await program.call("idle");
  expect(order.slice(-2)).toEqual(["a", "disk"]);
  expect(builds).toEqual({ web: { phase: "ready" }, slow: { phase: "ready" } });
});

test("a pooled connection counts while the program uses it, and not while an action does", async () => {
  const server = http.createServer(({ url }, response) => url === "/never" || setTimeout(() => response.end(url), 200));
  server.keepAliveTimeout = 120_000;
  const program = await driven(`
    const clients = [
      async (path) => (await fetch("http://127.0.0.1:${await listen(server)}" + path)).text(),
      (path) => new Promise((resolve) => require("node:http").get("http://127.0.0.1:${server.address().port}" + path,
        (response) => response.resume().on("end", () => resolve(path)))),
    ];
    const getAll = async (path) => (await sleep(20), Promise.all(clients.map((get) => get(path))));
    new Unit("web", {
      inputs: getAll("/first"),
      build(gen) {
        gen.provision("leave", call(null, async () => (void getAll("/never"), sleep(100))));
        return gen.provision("open", call(null, () => getAll("/second"))).apply(() => getAll("/last"));
      },
    });`);
  await program.call("idle");
  expect((await program.call("draft", "web")).outputs).toEqual(["/last", "/last"]);
  expect(await program.leave()).toBe(0);
});

test("confirm steps run after the engine has gone, and wait for arguments while anything can resolve them", async () => {
  const program = await driven(
    `
    const echo = defineAction("echo", async (text) => (await pulumi.log.info(text), text));
    const [web, api, loop] = ["web", "api", "loop"].map((name) => new Unit(name, { build() {} }));
    const first = web.confirm("first", echo("a"));
    const second = web.confirm("second", echo(first.apply((text) => sleep(100, text + "b"))));
    api.confirm("third", echo(second.apply((text) => text + "c")));
    loop.confirm("never", echo(new Promise(() => {})));
    new Thing("reader", { first });
    exports.second = second;`,
    { builds: { web: firstBuild, api: firstBuild, loop: firstBuild } },
  );
  await program.call("idle");
  for (const unit of ["web", "api", "loop"]) await program.serve(unit);
  await program.call("idle");
  program.engine.end();
  const [api, loop, web] = await Promise.all(["api", "loop", "web"].map((unit) => program.call("confirm", unit)));
  expect(web).toEqual({ results: { first: "a", second: "ab" }, failures: [] });
  expect(api).toEqual({ results: { third: "abc" }, failures: [] });
  expect(loop.failures).toMatchObject([{ step: "never", message: expect.stringContaining("never finishes") }]);
});

test("a step that logs to an engine that has gone does not keep the program from ending well", async () => {
  const program = await driven(`
    new Unit("web", { build() {} }).confirm("check", call(null, () => pulumi.log.warn("late").then(() => "seen")));`);
  await program.call("idle");
  await program.serve("web");
  await program.call("idle");
  program.engine.end();
  expect(await program.call("confirm", "web")).toEqual({ results: { check: "seen" }, failures: [] });
  expect(await program.leave()).toBe(0);
});
