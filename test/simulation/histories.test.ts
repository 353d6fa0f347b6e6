import { expect, test } from "vitest";
import { play } from "./bundled";

test.each([1, 2501, 5001, 7501])("2,500 random histories from seed %d keep every promise", async (first) => {
  for (let seed = first; seed < first + 2500; seed++) {
    const { sim, error } = await play(seed);
    if (error) expect.fail(`${sim.transcript()}\n\n${error.stack}\n\nTo play it again: npm run simulate -- ${seed}`);
  }
});

test("a seed always plays the same history", async () => {
  const transcript = async (seed) => (await play(seed)).sim.transcript();
  expect(await transcript(7)).toBe(await transcript(7));
  expect(await transcript(7)).not.toBe(await transcript(8));
});
