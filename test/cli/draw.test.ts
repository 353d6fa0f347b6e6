import { createColors } from "picocolors";
import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { table } from "../../src/cli/draw.js";
import { drawHistory, drawRun } from "../../src/cli/draw-history.js";
import { drawPlan } from "../../src/cli/draw-plan.js";
import { drawResult } from "../../src/cli/draw-result.js";
import { drawStatus } from "../../src/cli/draw-status.js";
import { Progress } from "../../src/cli/progress.js";

const plain = createColors(false);
const text = (lines) => `\n${lines.join("\n")}\n`;
/** What a server's output or a file's name could hold to steer the terminal. */
const steering = "\u001b]0;title\u0007\u001b[2J\b";

beforeEach(() => void vi.useFakeTimers({ now: Date.parse("2030-01-01T12:00:00Z") }));
afterEach(() => void vi.useRealTimers());

const generation = (number, state, why) => ({
  ...{ number, state, why, serving: state === "live" },
  name: `web-dev-${number}-1f9c2a`,
  createdAt: "2030-01-01T10:30:00Z",
  address: `192.0.2.${number}`,
  origin: { by: "ada@laptop", source: { commit: `${number}f9c2d1`.repeat(5), dirty: number === 4 } },
  resources: [{ type: "digitalocean:index/droplet:Droplet", name: "vm", id: `100${number}` }],
});
const status = {
  stack: "dev",
  units: [
    {
      unit: "web",
      generations: [generation(4, "tainted", `site/${steering}index.html changed`), generation(3, "live", "")],
    },
  ],
  leaks: [],
  params: {},
  outputs: { address: "10.0.0.1", motd: "two\nlines\u001b[2J" },
};
const change = { unit: "web", action: "replace", from: 3, to: 4, why: [`site/${steering}index.html changed`] };

test("a plan gives a reason for each change", () => {
  const plan = {
    ...{ stack: "dev", hasChanges: true, warnings: ["Mind the volume."] },
    units: [change, { unit: "db", action: "same", why: [] }, { unit: "old", action: "remove", from: 2, why: [] }],
    cleanup: [{ generation: "web 2", state: "tainted" }],
    resources: [{ action: "update", type: "lab:index:FloatingIp", name: "ip", properties: ["serverId"] }],
  };
  expect(text(drawPlan(plan, plain))).toMatchInlineSnapshot(`
    "
    Plan for stack dev
      ± web 3 → 4: site/index.html changed
      - old 2: retire and delete
      - web 2: tainted, delete
      ~ ip (lab:index:FloatingIp): update serverId
      1 unchanged
    warning: Mind the volume.

    "
  `);
  expect(drawPlan({ ...plan, hasChanges: false, warnings: [] }, plain)).toEqual(["Stack dev has no changes."]);
});

test("a failure ends with the last output once, what is live, what costs money, and what to type", () => {
  const output = `${Array.from({ length: 40 }, (_, index) => `line ${index}`).join("\n")}\nE: no such package${steering}`;
  const failure = { phase: "provision", subject: "web 4", step: "install", output, logFile: "/logs/install.log" };
  const failures = [{ ...failure, message: "The script exited with 100.\n  E: no such package" }];
  const next = [{ command: "changeover up --stack dev", why: "once the cause is fixed" }];
  expect(
    text(drawResult({ outcome: "failed", status, failures, seen: [], pauses: [], next, milliseconds: 61_000 }, plain)),
  ).toMatchInlineSnapshot(`
    "

    web 4: provision "install" failed
      The script exited with 100.
      │ line 26
      │ line 27
      │ line 28
      │ line 29
      │ line 30
      │ line 31
      │ line 32
      │ line 33
      │ line 34
      │ line 35
      │ line 36
      │ line 37
      │ line 38
      │ line 39
      │ E: no such package
      log: /logs/install.log

    As recorded, and not looked at in this run
      web 3  live  Droplet vm (1003)
    Left running, and costing money
      web 4  tainted  Droplet vm (1004)
    Next
      changeover up --stack dev  # once the cause is fixed
    Failed after 1m1s.
    "
  `);
});

test("status starts with the state of the stack", () => {
  expect(text(drawStatus(status, plain))).toMatchInlineSnapshot(`
    "
    Stack dev: unfinished: web 4 is tainted. See \`changeover history last --stack dev\`.
      web 4  tainted  192.0.2.4  4f9c2d1+dirty  ada@laptop  1h30m ago
        web-dev-4-1f9c2a; Droplet vm (1004); site/index.html changed
      web 3  live     192.0.2.3  3f9c2d1        ada@laptop  1h30m ago
        web-dev-3-1f9c2a; Droplet vm (1003)
    Outputs
      address:  10.0.0.1
      motd:     "two\\nlines\\u001b[2J"
    "
  `);
  const run = { command: "up", by: "ada@laptop", since: "2030-01-01T11:59:00Z" };
  const headline = (owner) => drawStatus({ ...status, unfinished: { ...run, owner } }, plain)[0];
  expect(headline("alive")).toMatch(/^Stack dev: held: ada@laptop .*1m ago/);
  expect(headline("dead")).toMatch(/^Stack dev: interrupted: .*changeover up --stack dev/);
});

test("the history lists runs, and shows the steps of one", () => {
  const run = {
    ...{ id: "20300101115000-ab12", command: "up", by: "ada@laptop", outcome: "failed", milliseconds: 4200 },
    ...{ startedAt: "2030-01-01T11:50:00Z", units: [change], errors: ["web 4: home page: status 500\nmore"] },
    steps: [
      { subject: "web 4", phase: "verify", step: "home page", status: "failed", text: "status 500", output: "oops" },
    ],
  };
  expect(text(drawRun(run, plain))).toMatchInlineSnapshot(`
    "
    20300101115000-ab12  up  failed
      by ada@laptop, 10m ago, 4.2s
      web 3 → 4: site/index.html changed
      web 4: home page: status 500

      ✗ web 4  verify home page 0ms
        status 500
        │ oops
    "
  `);
  expect(drawHistory([run], plain)).toEqual([
    ...drawRun(run, plain).slice(0, 4),
    expect.stringContaining("history RUN"),
  ]);
  expect(drawHistory([], plain)).toEqual(["No runs yet."]);
});

test("colour takes no room in a table", () => {
  const { red } = createColors(true);
  expect(
    table(
      [
        [red("a"), "x"],
        ["bbb", "y"],
      ],
      "",
    ),
  ).toEqual([`${red("a")}    x`, "bbb  y"]);
});

const step = (status, more = {}) => ({
  type: "step",
  subject: "web 4",
  phase: "provision",
  step: "install",
  status,
  ...more,
});

test("plain progress has a line for each start and end, and a reminder now and then", () => {
  const progress = new Progress(plain, false);
  const lines = progress.hear(step("started"));
  for (let second = 1; second <= 31; second++) {
    vi.advanceTimersByTime(1000);
    lines.push(...progress.hear(step("progress", { text: `${second} MB` })));
  }
  expect([...lines, ...progress.hear(step("passed"))]).toEqual([
    "· web 4  provision install",
    "· web 4  provision install (15s) 15 MB",
    "· web 4  provision install (30s) 30 MB",
    "✓ web 4  provision install (31s)",
  ]);
});

test("live progress fits the terminal, and leaves one line for what has ended", () => {
  const progress = new Progress(plain, true);
  for (let number = 1; number <= 10; number++)
    expect(
      progress.hear(step("progress", { subject: `web ${number}`, text: `${steering}a\nlong ${"line ".repeat(40)}` })),
    ).toEqual([]);
  const lines = progress.running(40, 6);

  expect(lines).toHaveLength(4);
  expect(lines[0]).toMatch(/^. web 1 {2}provision install 0s {2}a long/);
  expect([Math.max(...lines.map((line) => line.length)), lines.at(-1)]).toEqual([39, "  and 7 more"]);
  expect(progress.hear(step("failed"))).toEqual(["✗ web 4  provision install"]);
});
