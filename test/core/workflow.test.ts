import { describe, expect, test } from "vitest";
import { checkArgs } from "../../src/core/workflow/args.js";
import { checkNotes } from "../../src/core/workflow/schema.js";
import { Bench } from "./workflow-bench.js";

const seeds = Array.from({ length: 150 }, (_, seed) => seed);
const steps =
  (...names) =>
  async (wf) => {
    for (const name of names) await wf.step(name);
  };
const thenAsk = (code) => async (wf) => {
  await code(wf);
  await wf.approve("go");
};
const yes = (bench, kind = "passed") => ({ kind, call: bench.standing.asking.call });

/** Resumes after every crash, and checks that no step which had a stored result was run again. */
async function throughCrashes(bench, code, answer?) {
  bench.crashChance = 0.08;
  for (;;) {
    const finished = bench.standing.finished.flatMap(({ type, result }) =>
      type === "step" && result ? result[0] : [],
    );
    const from = bench.effects.length;
    const outcome = await bench.command(code, answer);
    expect(bench.effects.slice(from).filter((label) => finished.includes(label))).toEqual([]);
    checkNotes(bench.notes);
    if (outcome !== "crashed") return outcome;
  }
}

describe("crashing at random", () => {
  test("concurrent branches that loop over one name each get their own results, in the order first seen", async () => {
    for (const seed of seeds) {
      const bench = new Bench(seed);
      const orders = [];
      const outcome = await throughCrashes(bench, async (wf) => {
        const order = [];
        await Promise.all(
          ["a", "b", "c"].map(async (branch) => {
            for (const label of [`${branch}1`, `${branch}2`]) {
              expect((await wf.step("same", { label }))[0]).toBe(label);
              order.push(label);
              if (label === "b1") await wf.apply({ size: 2 });
            }
          }),
        );
        orders.push(order.join());
        await wf.apply({ order: order.join() });
      });
      expect([outcome, bench.standing.closed.failures], `seed ${seed}`).toEqual(["ended", undefined]);
      expect(orders.at(-1)).toBe(bench.params.order);
      expect(bench.params.size).toBe(2);
    }
  });

  test("branches that wait for timers may come in another order", async () => {
    for (const seed of seeds) {
      const bench = new Bench(seed);
      const branch = async (wf, name) => {
        for (const turn of [1, 2]) await wf.sleep().then(() => wf.step(name + turn));
      };
      expect(await throughCrashes(bench, (wf) => Promise.all([branch(wf, "a"), branch(wf, "b")]))).toBe("ended");
      expect([...new Set(bench.effects)].sort()).toEqual(["a1", "a2", "b1", "b2"]);
    }
  });

  test("a failure waits for running steps, takes a failed apply back, and runs each handler in reverse", async () => {
    for (const seed of seeds) {
      const bench = new Bench(seed);
      bench.failing = new Set(["caught", "bad"]);
      const outcome = await throughCrashes(bench, async (wf) => {
        wf.always("tidy", steps("tidy"));
        await wf.apply({ size: 1 });
        wf.onAbort("shrink", (wf) => wf.apply({ size: 0 }));
        await wf.step("caught").catch(() => wf.step("instead"));
        wf.onAbort("undo", steps("undo"));
        await Promise.all([wf.step("beside"), wf.apply({ bad: true }), wf.step("never")]);
      });
      expect(outcome).toBe("ended");
      expect(bench.effects.filter((effect, index) => effect !== bench.effects[index - 1])).toEqual([
        ...['apply {"size":1}', "caught", "instead", "beside", 'apply {"size":1,"bad":true}'],
        ...['apply {"size":1}', "undo", 'apply {"size":0}', "tidy"],
      ]);
    }
  });

  test("an abort after a crash at any point undoes every step that finished, and starts no other", async () => {
    for (const seed of seeds) {
      const bench = new Bench(seed);
      const code = thenAsk(async (wf) => {
        for (const name of ["a", "b"]) {
          await wf.step(name);
          wf.onAbort(name, steps(`undo ${name}`));
        }
        wf.onAbort("shrink", (wf) => wf.apply({ size: 0 }));
        await wf.apply({ size: 1 });
      });
      bench.crashChance = 0.1;
      await bench.command(code);
      const finished = bench.standing.finished.filter(({ type }) => type === "step").map(({ name }) => `undo ${name}`);
      bench.effects = [];
      expect(await throughCrashes(bench, code, { kind: "abort" })).toBe("ended");
      expect([...new Set(bench.effects.filter((effect) => !effect.startsWith("apply")))]).toEqual(finished.reverse());
      expect(bench.params.size ?? 0).toBe(0);
    }
  });

  test("after a commit, the failed step is tried again, and branches beside it are not", async () => {
    for (const seed of seeds) {
      const bench = new Bench(seed);
      const code = async (wf) => {
        wf.always("tidy", steps("tidy"));
        wf.onAbort("undo", steps("undo"));
        await wf.commit();
        const [first] = await Promise.allSettled([wf.step("flaky"), steps("b1", "b2")(wf)]);
        if (first.status === "fulfilled") return;
        await wf.step("report");
        throw new Error("It went wrong.", { cause: first.reason });
      };
      bench.failing.add("flaky");
      expect(await throughCrashes(bench, code)).toBe("paused");
      bench.failing.clear();
      bench.effects = [];
      expect(await throughCrashes(bench, code)).toBe("ended");
      expect([...new Set(bench.effects)]).toEqual(["flaky", "tidy"]);
    }
  });

  test("a once step never starts twice unless a person says so", async () => {
    let asked = 0;
    for (const seed of seeds) {
      const bench = new Bench(seed);
      const code = (wf) => wf.step("charge", { once: true });
      if ((await throughCrashes(bench, code)) === "paused") {
        asked++;
        expect(await throughCrashes(bench, code, yes(bench))).toBe("ended");
      }
      expect(bench.effects).toEqual(["charge"]);
    }
    expect(asked).toBeGreaterThan(5);
  });
});

describe("code that does not match its journal", () => {
  const fail = () => Promise.reject(new Error("no such server"));
  test.each([
    ["renamed", steps("a", "x"), 'has step "b", the code comes to step "x"'],
    ["inserted", steps("a", "x", "b"), 'has step "b", the code comes to step "x"'],
    ["removed", steps("b"), 'has step "a", the code comes to step "b"'],
    ["swapped", steps("b", "a"), 'has step "a", the code comes to step "b"'],
    ["of another type", (wf) => wf.approve("a"), 'has step "a", the code comes to approve "a"'],
    ["cut short", steps("a"), 'has step "b", the code comes to its end'],
    ["throwing", (wf) => wf.step("a").then(fail), 'has step "b", the code comes to an error (no such server)'],
  ])("%s: both are named, and nothing changes", async (_, changed, message) => {
    const bench = new Bench();
    await bench.command(thenAsk(steps("a", "b")));
    const before = structuredClone([bench.notes, bench.effects]);
    for (const answer of [undefined, yes(bench), { kind: "abort" }])
      await expect(bench.command(changed, answer)).rejects.toThrow(message);
    expect([bench.notes, bench.effects]).toEqual(before);
  });

  test("what comes after the journal's end may change", async () => {
    const bench = new Bench();
    await bench.command(thenAsk(steps("a")));
    await bench.command((wf) => thenAsk(steps("a"))(wf).then(() => wf.step("new")), yes(bench));
    expect(bench.effects).toEqual(["a", "new"]);
  });
});

test("nothing overtakes an approval, even one that is not awaited", async () => {
  const bench = new Bench();
  const code = (wf) => Promise.all([wf.step("before"), wf.approve("go"), wf.step("after"), wf.apply({ size: 1 })]);
  expect([await bench.command(code), await bench.command(code), bench.effects]).toEqual([
    "paused",
    "paused",
    ["before"],
  ]);
  expect(await bench.command(code, yes(bench))).toBe("ended");
  expect(bench.effects).toEqual(["before", "after", 'apply {"size":1}']);
});

test("params read in a workflow are as of that point, and a caught apply that failed is taken back", async () => {
  const bench = new Bench();
  bench.failing.add("bad");
  const seen = new Set();
  await bench.command(async (wf) => {
    seen.add(`before ${wf.params().size}`);
    await wf.apply({ size: 1 });
    await wf.apply({ size: 2, bad: true }).catch(() => {});
    seen.add(`after ${wf.params().size}`);
  });
  expect([...seen]).toEqual(["before undefined", "after 1"]);
  expect([bench.params, bench.standing.closed.failures]).toEqual([{ size: 1 }, undefined]);
});

test("a finally block runs again after the step that it guards is tried again", async () => {
  const bench = new Bench();
  const code = (wf) => wf.commit().then(() => wf.step("work").finally(() => wf.step("release")));
  bench.failing.add("work");
  await bench.command(code);
  await bench.command(code);
  bench.failing.clear();
  expect(await bench.command(code)).toBe("ended");
  expect(bench.effects).toEqual(["work", "release", "work", "release", "work", "release"]);
});

test.each([
  [false, undefined],
  [true, "charge"],
])("a failed once step is asked about only if it timed out (%s)", async (timedOut, asking) => {
  const bench = new Bench();
  const code = (wf) => wf.commit().then(() => wf.step("charge", { once: true, timedOut }));
  bench.failing.add("charge");
  await bench.command(code);
  expect(bench.standing.asking?.name).toBe(asking);
  bench.failing.clear();
  if (asking) expect(await bench.command(code)).toBe("paused");
  expect(await bench.command(code, asking && yes(bench, "again"))).toBe("ended");
  expect(bench.effects).toEqual(["charge", "charge"]);
});

test("a workflow that waits for nothing is an error, not a hang", async () => {
  await expect(new Bench().command(() => new Promise(() => {}))).rejects.toThrow("never finishes");
});

test("a damaged journal is refused", () => {
  const [began] = new Bench().notes;
  for (const notes of [[{ note: "ended" }], [began, null], [began, began], [began, { note: "settled", call: 1 }]])
    expect(() => checkNotes(notes)).toThrow("damaged");
});

test("arguments are typed, defaulted and checked, and a secret one is never repeated", () => {
  const declared = {
    force: { type: "boolean", default: false },
    version: { type: "string" },
    pin: { type: "number", default: 0, secret: true },
  };
  const check = (given) => checkArgs("upgrade", declared, { version: "16", ...given });
  expect(check({ force: "true", pin: "12" })).toEqual({ force: true, version: "16", pin: { "changeover:secret": 12 } });
  expect(() => check({ version: undefined })).toThrow('needs the argument "version"');
  expect(() => check({ version: 16 })).toThrow('needs text as "version"');
  expect(() => check({ force: "yes" })).toThrow('needs true or false as "force", and was given "yes"');
  expect(() => check({ constructor: "x" })).toThrow('has no argument "constructor"');
  for (const pin of ["", "0x10", "12 34", "1e999"]) expect(() => check({ pin })).toThrow(/needs a number as "pin"\.$/);
});
