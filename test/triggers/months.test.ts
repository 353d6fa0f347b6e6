import { expect, test } from "vitest";
import { load } from "./month/load";

test("1,000 simulated months keep every promise", async () => {
  const { play } = await load();
  const outages = [];
  for (let seed = 1; seed <= 1000; seed++) {
    const { month, broken } = play(seed);
    if (broken)
      expect.fail(
        `${month.transcript()}\n\n${broken}\n\nTo play it again: npx tsx test/triggers/month/command.ts ${seed}`,
      );
    outages.push(...month.referee.outages);
  }
  // The months are worth something only if much goes wrong in them.
  expect(outages.length).toBeGreaterThan(5000);
  expect(play(7).month.transcript()).toBe(play(7).month.transcript());
});

/** By fix: where it is, what is there without it, the promise that then breaks, and the month from which to look. */
const fixes = {
  "the skip of what a rollback left": ["releases.ts", "if (!skips ||", "if (true ||", /^pins and skips/, 1],
  "a rollback's return to the older values": [
    "releases.ts",
    "lastGood(ledger), older)",
    "lastGood(ledger))",
    /^(pins and skips|the next release)/,
    1,
  ],
  "the return to a kept generation": ["health.ts", "if (kept && (isMost", "if (false && (isMost", /^quickest way/, 1],
  "the second look before a return": [
    "health.ts",
    "return well === undefined",
    "return true",
    /^no healthy server is deleted/,
    29,
  ],
  "the step back from a release that crashes": [
    "releases.ts",
    'generation.birth.reason !== "unhealthy"',
    "true",
    /^quickest way: .* third/,
    1,
  ],
  "the refusal of an older commit": ["programs.ts", "return missing &&", "return undefined &&", /^no older program/, 1],
  "healing from the deployed commit": [
    "programs.ts",
    '[...all, "folder" as const]',
    '["folder" as const]',
    /^(the site is back|the next release)/,
    1,
  ],
  pins: ["versions.ts", "own(ledger.versions?.pinned, name) ?? seen", "seen", /^pins and skips/, 1],
  "the wait when nothing answers": ["health.ts", "!isLongShot || now >= dueAt(check)", "true", /^own network/, 1],
  "the end of that wait": ["health.ts", "patience = 600_000", "patience = 6e10", /^the site is back/, 1],
  "a recovery that rests on a check": [
    "problems.ts",
    'if (health === "healthy")',
    "if (isBlind(round) || health === 'healthy')",
    /^every message is true/,
    1,
  ],
  "the care for what else is down": [
    "problems.ts",
    "text && failing.length === 0",
    "text",
    /^every message is true: "recovered"/,
    1,
  ],
  "the confirm steps": ["health.ts", "if (failure) fail(", "if (false) fail(", /^the site is back: the address/, 1],
  "the report of a server that is down": ["problems.ts", "of diagnosis.down)", "of [])", /^it is posted/, 1],
  "the outbox that outlives a restart": [
    "watcher.ts",
    "requeued(memory, settings)",
    "{ ...requeued(memory, settings), outbox: [] }",
    /^every message arrives/,
    8,
  ],
  "the cap": ["policy.ts", "recent.at(-maxRebuilds),", "", /^limits/, 1],
  "trying each change alone": ["work.ts", "fresh.length > 1 ?", "false ?", /^the next release is taken/, 141],
};

test.each(Object.entries(fixes))("without %s, a promise breaks", async (_, [file, text, becomes, promise, first]) => {
  const { play } = await load([file, text, becomes]);
  let broken: string | undefined;
  for (let seed = first; seed < first + 300 && !promise.test(broken); seed++) ({ broken } = play(seed));
  expect(broken).toMatch(promise);
});
