import { createColors } from "picocolors";
import { expect, test } from "vitest";
import { drawable } from "../../src/cli/draw.js";
import { drawDiff } from "../../src/cli/draw-diff.js";
import { drawMarkdown } from "../../src/cli/draw-markdown.js";
import { secretKey, unknownValue } from "../../src/core/data.js";
import { rollbackWarnings, withRollback } from "../../src/core/left-release.js";
import { fingerprintOf } from "../../src/format/fingerprint.js";
import { loginOf, shownValuesOf } from "../../src/program/described.js";
import { propertyChanges, sealChanges } from "../../src/run/review/diff.js";
import { Redactor } from "../../src/steps/redact.js";

const secret = (value) => ({ [secretKey]: value });
const timing = { timeout: 60_000, retries: 0, interval: 1000, stableFor: 0 };
const step = (name, args, more = {}) => ({
  phase: "provision",
  name,
  kind: "changeover:ssh.run",
  args,
  timing,
  ...more,
});
const redactor = new Redactor();
redactor.add("known-secret");

async function seal(inputs, steps = [], isPreview = false) {
  const provisions = steps.map(({ name, kind, args }) => ({ name, kind, essence: args }));
  return {
    fingerprint: fingerprintOf(inputs, provisions),
    shown: await shownValuesOf(inputs, steps, redactor, isPreview),
  };
}
const drawn = (changes) =>
  drawDiff(drawable([{ subject: "web", changes }]), createColors(false))
    .slice(2)
    .join("\n");

test("a diff has old and new values, and the lines of a script that differ", async () => {
  const script = (word) => `a\nb\nc\nd\n${word}\ne\n`;
  const before = await seal({ disk: 10, tags: ["a"], db: { host: "h" } }, [
    step("install", { script: script("x") }),
    step("old", { script: "1" }),
  ]);
  const after = await seal({ disk: "10", tags: ["a", "b"], db: unknownValue }, [
    step("install", { script: script("\u001b[8my") }),
  ]);
  expect(drawn(sealChanges(before, after, redactor))).toBe(`    ~ inputs.disk: 10 → "10"
    ~ inputs.tags: ["a"] → ["a", "b"]
    ~ provision.install.script:
          …
          c
          d
        - x
        + \\u001b[8my
          e
    ~ inputs.db.host: "h" → [not known yet]
    - provision.old action: "ssh.run"`);
});

test("a secret shows as changed, and never as it is", async () => {
  const key = (line) => `-----BEGIN PRIVATE KEY-----\n${line.repeat(16)}\n-----END PRIVATE KEY-----`;
  const values = (word) => ({
    marked: secret(word),
    keyed: secret({ [word]: 1 }),
    dbPassword: word,
    url: `postgres://app:${word}@db/app`,
    pem: key(word),
    within: `echo known-secret ${word.length}`,
  });
  const steps = (word) => [
    step("quiet", { script: word }, { secret: true }),
    step("env", { path: "/srv/.env", content: `A=${word}` }),
    step("http", { options: { headers: { Authorization: word } } }),
  ];
  const before = await seal({ ...values("hush"), later: "hush", laterKeyed: { hush: 1 } }, steps("hush"));
  const after = await seal(
    { ...values("quieter"), later: secret("quieter"), laterKeyed: secret({}) },
    steps("quieter"),
  );
  const changes = sealChanges(before, after, redactor);
  expect(changes).toHaveLength(11);
  expect(JSON.stringify([changes, sealChanges(after, before, redactor)])).not.toMatch(/hush|quieter|known-secret/);
});

test("an old value that was never stored is said to be missing", async () => {
  const { fingerprint } = await seal({ disk: 10, same: 1 });
  expect(drawn(sealChanges({ fingerprint }, await seal({ disk: 20, same: 1 }), redactor))).toBe(
    "    ~ inputs.disk: [not stored] → 20",
  );
  const long = await seal({ text: "x".repeat(70_000) });
  expect(JSON.stringify(long.shown).length).toBeLessThan(200);
  expect(drawn(sealChanges(long, await seal({ text: "y" }), redactor))).toBe('    ~ inputs.text: [not stored] → "y"');
});

test("a resource's diff has what its provider names, with drift, and masks what the provider makes secret", () => {
  const old = {
    inputs: { size: 10, ttl: 60, key: "[secret]", seed: "abc", quiet: 1 },
    outputs: { size: 10, ttl: 300, key: "[secret]", seed: "[secret]" },
  };
  const inputs = { size: 16000, ttl: 60, key: "[secret]", seed: "abd", quiet: 2 };
  const update = { op: "update", old, new: { inputs }, diffs: ["size", "ttl", "key", "seed"] };
  expect(drawn(propertyChanges(update, "vm", redactor))).toBe(`    ~ vm.size: 10 → 16000
    ~ vm.ttl: 300 → 60
    ~ vm.key: [secret] → [secret]
    ~ vm.seed: [secret] → [secret]`);
});

test("in Markdown a value cannot leave its code block, and a comment fits GitHub's limit", () => {
  const plan = (after) => ({
    ...{ stack: "dev", hasChanges: false, units: [], resources: [], cleanup: [], warnings: [] },
    diff: [{ subject: "web", changes: [{ path: "script", kind: "added", after }] }],
  });
  expect(drawMarkdown(plan("a\n````\n@everyone")).filter((line) => line.startsWith("`"))).toEqual([
    "`````diff",
    "`````",
  ]);
  const long = drawMarkdown(plan("a line of some length\n".repeat(5000))).join("\n");
  expect(long.length).toBeLessThan(65_536);
  expect(long).toMatch(/```\n\n\*\*\d+ more lines do not fit here/);
});

test("with no gen.host, the login is that of a step on the generation's own server", async () => {
  const on = (host, phase) => step(host, { connection: { host } }, { phase });
  const own = async () => ["mine"];
  expect(await loginOf([on("balancer", "provision"), on("mine", "retire")], own)).toEqual({ host: "mine" });
  expect(await loginOf([on("balancer", "activate"), on("alias", "provision")], own)).toEqual({ host: "alias" });
  expect(await loginOf([on("balancer", "activate")], own)).toBeUndefined();
});

test("after a rollback, a plan says whether it brings back the release that was left", async () => {
  const release = (version, size, address) => ({
    fingerprint: fingerprintOf({ version, address }, []),
    resources: [{ name: "vm", declared: { size } }],
  });
  const generations = [release(1, "s", "a"), release(2, "l", "b")].map((sealed, index) => ({
    ...{ slot: "web", number: index + 1, birth: {}, seal: sealed },
  }));
  const ledger = withRollback({ generations, ledger: { slots: { web: { live: 2, marks: {} } } } }, { web: 1 });
  ledger.slots.web.live = 1;
  const said = (program, more = {}) =>
    rollbackWarnings({ generations, ledger: { ...ledger, ...more } }, new Map([["web", program]])).join();
  expect(said(release(2, "l", "a"))).toMatch(/^A rollback left web 2\. The program still describes/);
  expect(said(release(3, "l", "a"))).toMatch(/^A rollback left web 2\. Unless you have mended it/);
  expect(said(release(1, "s", "a"))).toBe("");
  expect(said(release(3, "l", "a"), { rolledBack: undefined })).toBe("");
});
