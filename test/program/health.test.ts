import { expect, test } from "vitest";
import { driven, firstBuild } from "./driven.js";

const timing = { timeout: 60_000, retries: 0, interval: 1000, stableFor: 0 };
const verify = (kind, args = null, more = {}) => ({ phase: "verify", name: kind, kind, args, timing, ...more });
const member = (unit, more) => ({
  id: `${unit}[0] 1`,
  unit,
  member: "0",
  outputs: null,
  steps: [],
  memory: {},
  ...more,
});

test("health has three answers", async () => {
  const program = await driven(
    `const passes = defineAction("passes", () => {});
    defineAction("fails", () => { throw new Error("refused"); });
    defineAction("slow", (milliseconds, { signal }) => sleep(milliseconds, null, { signal }));
    let calls = 0;
    new Fleet("web", { size: 0, build() {} });
    new Fleet("own", { size: 0, build() {}, health: ({ address }) => passes(address) });
    new Fleet("fn", { size: 1, build: (gen) => void gen.verify("twice", call({}, () => ++calls < 3), { retries: 0 }) });`,
    { builds: { "fn[0]": firstBuild } },
  );
  await program.call("idle");
  const health = (unit, more) => program.call("health", member(unit, more), false);
  const moved = { "10.0.0.9": "" };

  expect(await health("web", { steps: [verify("passes")] })).toBe("healthy");
  expect(await health("web", { steps: [verify("passes"), verify("fails")] })).toBe("dead");
  expect(await health("web", { steps: [verify("slow", 30_000, { timing: { ...timing, timeout: 50 } })] })).toBe("dead");
  expect(await health("web", {})).toBe("unknown");
  expect(await health("web", { steps: [verify("no longer defined")] })).toBe("unknown");
  expect(await health("web", { steps: [verify("fails", "10.0.0.9")], moved })).toBe("unknown");

  expect(await health("own", { outputs: { address: "10.0.0.1" } })).toBe("healthy");
  expect(await health("own", { outputs: { address: "10.0.0.9" }, moved })).toBe("unknown");
  expect(await health("own", { outputs: null })).toBe("unknown");

  // A function can check only the generation that this pass has built.
  expect([await health("fn"), await health("fn")]).toEqual(["healthy", "dead"]);
  expect(await health("fn", { id: "fn[0] 7" })).toBe("unknown");
});

test("a unit says which slots it updates in place, and what is scratch space", async () => {
  const program = await driven(
    `const { inPlace } = require("changeover");
    const mixed = { stages: ({ outdated }) => outdated.map((key) => ({ members: [key], method: key === "a" ? "inPlace" : "replace" })) };
    new Unit("db", { update: inPlace(), scratch: ["cache"], build() {} });
    new Fleet("kv", { size: ["a", "b"], update: mixed, scratch: true, build() {} });
    new Unit("web", { scratch: false, build() {} });`,
    { builds: {}, planned: ["db", "kv[a]", "kv[b]", "web"] },
  );
  const { units } = await program.call("idle");
  expect(units.map(({ inPlace, scratch }) => [inPlace, scratch])).toEqual([
    [["db"], ["cache"]],
    [["kv[a]"], true],
    [[], undefined],
  ]);
});
