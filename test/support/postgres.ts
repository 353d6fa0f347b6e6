import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import pg from "pg";
import { expect, vi } from "vitest";
import { Cloud } from "./lab.js";
import { during, recipe } from "./recipe.js";

/** Set by scripts/postgres-matrix. Without it, ALL_CASES=1 tries a spread of the faults. */
export const everything = Boolean(process.env.POSTGRES_MATRIX);
export const password = `pa:ss'w"o\\rd $(x)`;

// Stands between an example and changeover, and asks the test before and after the work of each step.
const intercepted = (url: string) => `
const changeover = require("changeover");
async function ask(when, step) {
  const answer = await fetch("${url}/" + encodeURIComponent(when + " " + step));
  if (await answer.text()) throw new changeover.ChangeoverError("injected fault");
}
const watched = (call) => (name, work, options) => call(name, async (context) => {
  await ask("before", name);
  const result = await (typeof work === "function" ? work(context) : context.run(work));
  await ask("after", name);
  return result;
}, options);
class Workflow extends changeover.Workflow {
  constructor(name, options, run) {
    super(name, options, (wf, args) => run({ ...wf, step: watched(wf.step), check: watched(wf.check) }, args));
  }
}
module.exports = { ...changeover, Workflow };
`;

/**
 * An example on a cloud of its own, after `up` and `run install`.
 * A point is "before" or "after" and then a step's name, or a call to the cloud such as "cloud update FloatingIp".
 */
export async function startExample(name: string, config = {}) {
  const cloud = await Cloud.start();
  const hooks = new Map();
  const steps = new Set();
  const control = createServer(async (request, response) => {
    const point = decodeURIComponent(request.url.slice(1));
    steps.add(point.replace(/^\w+ /, ""));
    const hook = hooks.get(point);
    hooks.delete(point);
    response.setHeader("connection", "close").end((await hook?.()) === "fail" ? "fail" : "");
  }).listen(0, "127.0.0.1");
  await once(control, "listening");

  const app = recipe(cloud, name, { clients: "10.0.0.0/8", appPassword: password, ...config });
  app.write({
    "intercepted.js": intercepted(`http://127.0.0.1:${control.address().port}`),
    "index.ts": readFileSync(join(app.folder, "index.ts"), "utf8").replace('"changeover"', '"./intercepted"'),
  });
  const callAt = (point: string) => {
    const [, when, op, type] = /^(\w+) cloud (\w+) (\w+)$/.exec(point) ?? [];
    return when && { match: { op, type }, when };
  };
  const clients = [];
  const example = {
    ...app,
    cloud,
    /** The steps that have begun. */
    steps,
    /** Runs `act` at a step's point, once, while the step waits. */
    at: (point: string, act) => void hooks.set(point, act),
    /** Runs a command, and gives what it printed. */
    async exits(code: number, ...command: string[]) {
      const ended = await app.run(...command, "--yes");
      const unreached = [...hooks.keys()];
      hooks.clear();
      expect(ended.code, ended.text).toBe(code);
      expect(ended.text).not.toContain(password);
      expect(unreached, ended.text).toEqual([]);
      return ended.text;
    },
    async failAt(point: string, code: number, ...command: string[]) {
      const call = callAt(point);
      if (call) cloud.faults.fail(call.match, "injected fault", { when: call.when });
      else hooks.set(point, () => "fail");
      expect(await example.exits(code, ...command)).toContain("injected fault");
    },
    async killAt(point: string, ...command: string[]) {
      const call = callAt(point);
      const pause = call && cloud.faults.pause(call.match, { when: call.when });
      const reached = pause?.reached ?? new Promise((resolve) => hooks.set(point, () => new Promise(() => resolve())));
      const running = app.start(...command, "--yes");
      await during(running.done, reached);
      await running.kill();
      await pause?.abandoned;
      cloud.faults.clear();
    },
    writer(host: string, statement: string, options) {
      clients.push(new Writer(host, statement, options));
      return clients.at(-1);
    },
    async stopWriters() {
      await Promise.all(clients.splice(0).map((client) => client.stop()));
    },
    async stop() {
      await example.stopWriters();
      control.close();
      control.closeAllConnections();
      await cloud.stop();
    },
  };
  await app.up();
  await example.exits(0, "run", "install");
  return example;
}

export type Example = Awaited<ReturnType<typeof startExample>>;

/** Runs SQL on a server as postgres, without the network. */
export async function sql(server, text: string, database = "app") {
  const script = `cd /; read -r PGDATABASE; export PGDATABASE
    runuser -u postgres -- /usr/lib/postgresql/15/bin/psql -XAtq -v ON_ERROR_STOP=1`;
  return (await server.run(script, `${database}\n${text}`)).trim();
}

let notes = 0;

/** A client that keeps its session for as long as it can, and writes a new number as $1 until it is stopped. */
export class Writer {
  readonly acknowledged: number[] = [];
  /** In milliseconds, between two acknowledgements. */
  longestPause = 0;
  private stopped = false;
  private readonly running;

  constructor(host: string, statement: string, { database = "app", interval = 50, direct = false } = {}) {
    this.running = this.write({ host, database, user: "app", password }, statement, interval, direct);
  }

  /** Resolves once a further write has been acknowledged. */
  async writes() {
    const count = this.acknowledged.length;
    await vi.waitUntil(() => this.acknowledged.length > count, 120_000);
  }

  async stop() {
    this.stopped = true;
    await this.running;
  }

  private async write(login, statement: string, interval: number, direct: boolean) {
    let last: number | undefined;
    while (!this.stopped) {
      const client = new pg.Client({ ...login, connectionTimeoutMillis: 5000, query_timeout: 20_000 });
      client.on("error", () => {});
      try {
        await client.connect();
        for (; !this.stopped; await sleep(interval)) {
          const note = ++notes;
          // A client of one particular server stays with it while it is read-only.
          const result = await client.query(statement, [note]).catch((error) => {
            if (!direct || error.code !== "25006") throw error;
          });
          if (!result) continue;
          this.acknowledged.push(note);
          this.longestPause = Math.max(this.longestPause, performance.now() - (last ?? performance.now()));
          last = performance.now();
        }
      } catch {
        await sleep(interval);
      }
      await client.end();
    }
  }
}

/** Fails unless the server has every row that any of the writers was told is stored. */
export async function expectNoRowLost(server, writers, database?: string) {
  const acknowledged = writers.flatMap((writer) => writer.acknowledged);
  const stored = new Set((await sql(server, "select note from orders", database)).split("\n").map(Number));
  expect(acknowledged.length).toBeGreaterThan(0);
  expect(acknowledged.filter((note) => !stored.has(note))).toEqual([]);
}
