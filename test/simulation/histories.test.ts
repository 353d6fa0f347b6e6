import { expect, test } from "vitest";
import { load } from "./bundled";

const { play, search } = await load();

test.each([1, 2501, 5001, 7501])("2,500 random histories from number %d keep every promise", async (first) => {
  const [found] = await search(first, first + 2499);
  if (!found) return;
  const { player, broke } = await play(found.history);
  expect.fail(
    `${player.transcript()}\n\n${broke?.error.stack}\n\nTo play it again: npm run simulate -- ${found.history}`,
  );
});

test("later histories that reach rare states keep every promise", async () => {
  const ends = [
    10050, 10310, 10560, 10770, 11090, 11200, 11450, 12080, 12450, 12960, 12970, 13500, 15700, 16380, 17660, 17820,
    18150, 20100, 20210, 20280, 21150, 21320, 21730, 22020, 22180, 22260, 22790, 22940, 23250, 24140, 24850, 25760,
    26930, 28720, 29210, 29650, 29800, 30310, 30330, 30570, 30730, 32100, 32170, 32610, 33330, 33890, 34480, 36230,
    36240, 36590, 37120, 37800, 37840, 39130, 39390, 39740, 40180, 40490, 40750, 41140, 41190, 42180, 42220, 42870,
    43550, 44080, 44840, 46720, 46940, 47240, 49080, 49430, 61670, 63600, 65150, 68200, 71380, 72890, 73250, 12490,
    77440, 93300, 100950, 103160, 107470, 107980, 115020, 117090, 118090, 118740,
  ];
  for (const end of ends) expect(await search(end - 9, end)).toEqual([]);
});

test("a number always plays the same history", async () => {
  const transcript = async (history) => (await play(history)).player.transcript();
  expect(await transcript(7)).toBe(await transcript(7));
  expect(await transcript(7)).not.toBe(await transcript(17));
});
