// The simulation is only worth something if it fails when a safeguard is taken out of the source.
import { expect, test } from "vitest";
import { allCases } from "../support/all-cases";
import { load, type Sabotage } from "./bundled";
import { reader } from "./model/program";
import { programOf } from "./sketch";

const cut = (file: string, text: string, becomes: string): Sabotage => ({ file: `core/${file}`, text, becomes });

const web = (options = {}) => ({ role: "web", ...options });
const find = ({ cloud }, name) => cloud.servers.find((server) => server.name === name);
const at = (label: string) => ({ at: label, nth: 1 });

/** Deploys the program, and puts release 2 of web in it. */
async function releasing(stack, ...parts) {
  stack.write(programOf(...parts));
  await stack.up();
  stack.edit("web", { release: 2 });
}

const safeguards = {
  "the gate": {
    cuts: [
      cut("sequence.ts", "flatMap(({ failure }) => failure ?? [])", "flatMap(() => [])"),
      { file: "../test/simulation/program/build.ts", text: "return !failure;", becomes: "return true;" },
    ],
    breaks: /^gated: .* not verified/,
    async history(stack) {
      await releasing(stack, web());
      await stack.up({ fail: { verify: 1 } });
    },
  },
  "the record of who may hold": {
    cuts: [cut("hand-over.ts", "mark(before, slot, serve, { stopped: undefined })", "before")],
    breaks: /^one holder: /,
    async history(stack) {
      await releasing(stack, web({ handsOver: true }));
      await stack.up({ fail: { confirm: 1 } });
    },
  },
  "the drain": {
    cuts: [cut("goal.ts", "drain.length > 0 && leavesOthers", "false")],
    breaks: /^drained: /,
    async history(stack) {
      await releasing(stack, web({ members: ["a", "b"], update: "inPlace" }));
      await stack.up();
    },
  },
  "the wait for promotion": {
    cuts: [cut("planning/stops.ts", "waiting.length > 0 && !isPromoted", "false")],
    breaks: /^promotion: /,
    async history(stack) {
      await releasing(stack, web());
      await stack.up({ defers: true });
      await stack.up();
    },
  },
  "the hold": {
    cuts: [cut("forward.ts", "const going = isClosing ? due : [];", "const going = others;")],
    breaks: /^in use: web 1 retires under/,
    async history(stack) {
      await releasing(stack, web());
      await stack.up();
    },
  },
  "the hold on what a generation uses": {
    cuts: [cut("state.ts", "byId.get(id)?.uses ?? []", "[]")],
    breaks: /^(in use|plan|converges): /,
    async history(stack) {
      await releasing(stack, web(), { role: "lb", reads: "web", keepPrevious: 60_000 });
      await stack.up();
    },
  },
  "the repeat of a half-made switch": {
    cuts: [cut("next.ts", "if (halfMade) return halfMade;", "")],
    breaks: /^(in use|live): .*record/,
    async history(stack) {
      await releasing(stack, web({ readers: [{ kind: "Record" }] }));
      await stack.up({ kill: at("record switch") });
      stack.edit("web", { release: 1 });
      await stack.up();
    },
  },
  "activate steps": {
    cuts: [cut("sequence.ts", "return order.activate ?", "return false ?")],
    breaks: /^activate first/,
    history: (stack) => releasing(stack, web()),
  },
  "retire steps": {
    cuts: [cut("retire.ts", 'run.has(slot, number, "retire")', "false")],
    breaks: /^retire first/,
    async history(stack) {
      await releasing(stack, web());
      await stack.up();
    },
  },
  "leave steps": {
    cuts: [cut("retire.ts", "peersOf(run, generation).length > 0", "false")],
    breaks: /^leave first/,
    async history(stack) {
      await releasing(stack, web({ members: ["a", "b"], cluster: true, minHealthy: 1 }));
      await stack.up();
    },
  },
  "the health check": {
    cuts: [cut("health.ts", "order.gates ? objectionTo", "false ? objectionTo")],
    breaks: /^minHealthy/,
    async history(stack, { setDead }) {
      await releasing(stack, web({ members: ["a", "b", "c"], update: "inPlace", minHealthy: 2 }));
      await stack.up();
      setDead(stack.cloud, find(stack, "web[b] 1"), true);
      stack.edit("web", { members: ["a", "b"] });
      await stack.up({ deleteData: true });
    },
  },
  "the check of the members that a shrink leaves": {
    cuts: [
      cut("health.ts", "order.gates ? objectionTo", "false ? objectionTo"),
      cut("health.ts", "if (replaces(unit) ||", "if ("),
    ],
    breaks: /^working members: web\[b\] 1 goes/,
    async history(stack, { setDead }) {
      await releasing(stack, web({ members: ["a", "b"] }));
      setDead(stack.cloud, find(stack, "web[a] 1"), true);
      stack.edit("web", { members: ["a"], release: 1 });
      await stack.up();
    },
  },
  "the last check of a successor": {
    cuts: [cut("health.ts", "if (replaces(unit) ||", "if (")],
    breaks: /^working members: web 1 goes/,
    async history(stack) {
      await releasing(stack, web());
      await stack.up({ death: { ...at("record confirm"), pick: 0 } });
    },
  },
  "a probe's full time": {
    cuts: [cut("health.ts", "return { timeout, retries: 1", "return { timeout: 10_000, retries: 1")],
    breaks: /^slow check/,
    async history(stack) {
      await releasing(stack, web({ slow: true }));
      await stack.up();
    },
  },
  "healing that builds first": {
    cuts: [cut("goal.ts", "!isHealed(slot) &&", ""), cut("health.ts", "&& !mayActBlind", "&& false")],
    breaks: /^working members: .* only because it does not answer/,
    async history(stack) {
      stack.write(programOf(web({ members: ["a"], update: "deleteFirst", heal: true })));
      await stack.up();
      await stack.up({ cutOff: true });
    },
  },
  "the rule for data": {
    cuts: [cut("holders.ts", "if (!marks.served ||", "if (true ||")],
    breaks: /^unnamed data: web 1/,
    async history(stack) {
      await releasing(stack, web({ update: "inPlace" }));
      stack.write(programOf());
      await stack.up();
    },
  },
  "the look before a delete": {
    cuts: [cut("progress.ts", "!cleared.includes(generation.id)", "false")],
    breaks: /^in use: web 1 retires under/,
    async history(stack, { move }) {
      await releasing(stack, web({ keepPrevious: 60_000 }));
      await stack.up();
      move(stack.cloud, "web's address", find(stack, "web 1"));
      stack.drift({ kind: "wait" });
      await stack.up();
    },
  },
  "the care for what a wildcard takes in": {
    cuts: [
      cut(
        "scope/update-end.ts",
        "(targets?.has(urn) ?? true);\n  const unsent",
        "update.scope.wants(urn);\n  const unsent",
      ),
      cut("scope/treatment.ts", "current && scope.targets?.has(urn) &&", "false &&"),
    ],
    breaks: /^plan: mail changes/,
    async history(stack) {
      const program = programOf(web({ readers: [{ name: "*" }] }), { role: "mx", readers: [] });
      stack.write({ ...program, readers: [...program.readers, reader("mail", "mx")] });
      await stack.up();
      stack.edit("web", { release: 2 });
      await stack.up({ fail: { confirm: 1 }, only: "web" });
    },
  },
  "the delete of an attachment's old copy before the confirm steps": {
    cuts: [cut("scope/update-end.ts", "return { deletes: true,", "return { deletes: update.switching.length === 0,")],
    breaks: /^moved first: web is confirmed while/,
    async history(stack) {
      await releasing(stack, web({ readers: [{ kind: "Attachment" }] }));
      await stack.up();
    },
  },
  "the sweep of an attachment's old copy before going back": {
    cuts: [
      cut("next.ts", "if (state.unswept &&", "if (false &&"),
      cut("scope/update-end.ts", "&& undoesMove(update, replaced)", "&& false"),
      cut("evidence.ts", "} else if (faults.length > 0) {", "} else if (false) {"),
    ],
    breaks: /^(live|goes back): .*attachment has nothing/,
    async history(stack) {
      await releasing(stack, web({ readers: [{ kind: "Attachment" }] }), { role: "lb", reads: "web", readers: [] });
      await stack.up({ fail: { verify: 1 }, only: "lb" });
    },
  },
  "the list of what a generation has lost": {
    cuts: [cut("stack/stored.ts", "lost: lost.length > 0 ? lost : undefined,", "")],
    breaks: /^lost: web 1 is sent a/,
    async history(stack, { lose }) {
      await releasing(stack, web({ keepPrevious: 60_000 }));
      await stack.up();
      lose(stack.cloud, find(stack, "web 1"), "stranger");
      await stack.run({ verb: "rollback", unit: "web" });
    },
  },
};

test.each(Object.entries(safeguards))("without %s, a promise breaks", async (_, { cuts, breaks, history }) => {
  const outcomeWith = async (sabotages: Sabotage[]) => {
    const simulation = await load(sabotages);
    return history(simulation.newStack(), simulation).then(
      () => "Every promise was kept.",
      (error) => error.message,
    );
  };
  expect(await outcomeWith([])).toBe("Every promise was kept.");
  expect(await outcomeWith(cuts)).toMatch(breaks);
});

test
  .runIf(allCases)
  .each([
    "the care for what a wildcard takes in",
    "the delete of an attachment's old copy before the confirm steps",
    "the list of what a generation has lost",
  ])("without %s, a random history breaks a promise", async (name) => {
  const { search } = await load(safeguards[name].cuts);
  let found: unknown[] = [];
  for (let first = 1; first < 10_000 && found.length === 0; first += 50) found = await search(first, first + 49);
  expect(found).not.toEqual([]);
});
