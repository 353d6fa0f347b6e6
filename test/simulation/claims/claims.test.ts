import { expect, test } from "vitest";
import { allCases } from "../../support/all-cases.js";
import { race } from "./race.js";

const [first = 1, last = allCases ? 5000 : 1000] = process.env.RACES?.split("-").map(Number) ?? [];

test("of runs that compete, one acts at a time, none acts after its successor, and each that meets no fault succeeds", async () => {
  for (let seed = first; seed <= last; seed++) {
    const { broken, log } = await race(seed);
    expect(broken, log).toEqual([]);
  }
});
