import { expect, test } from "vitest";
import { load } from "./bundled";
import rare from "./rare-histories.json";

const { play, search } = await load();

test.each([1, 2501, 5001, 7501])("2,500 random histories from number %d keep every promise", async (first) => {
  const [found] = await search(first, first + 2499);
  if (!found) return;
  const { player, broke } = await play(found.history);
  expect.fail(
    `${player.transcript()}\n\n${broke?.error.stack}\n\nTo play it again: npm run simulate -- ${found.history}`,
  );
});

// Each number is the last history of a stack.
test("later histories that reach rare states keep every promise", async () => {
  for (const end of rare) expect(await search(end - 9, end)).toEqual([]);
});

test("a number always plays the same history", async () => {
  const transcript = async (history) => (await play(history)).player.transcript();
  expect(await transcript(7)).toBe(await transcript(7));
  expect(await transcript(7)).not.toBe(await transcript(17));
});
