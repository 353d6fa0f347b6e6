import { expect, test } from "vitest";
import { batchSize, faultIn, inBatches, weightsFor } from "../../src/core/strategy";

test.each([
  [2, 5, 2],
  ["25%", 10, 2],
  ["1%", 3, 1],
  ["12.5%", 16, 2],
  ["100%", 7, 7],
])("a batch of %j in a fleet of %d is %d", (batch, size, members) => {
  expect(batchSize(batch, size)).toBe(members);
});

test.each([0, -1, 1.5, Number.NaN, "0%", "101%", "2", "-5%", "half", undefined])("refuses a batch of %j", (batch) => {
  expect(() => batchSize(batch, 4)).toThrow(/makes no sense/);
});

test("a share is of the whole fleet, and batches keep the order", () => {
  expect(inBatches({ outdated: ["c", "a", "b"], size: 4 }, "50%", "inPlace")).toEqual([
    { members: ["c", "a"], method: "inPlace" },
    { members: ["b"], method: "inPlace" },
  ]);
  expect(inBatches({ outdated: [], size: 4 }, 1, "replace")).toEqual([]);
});

const replace = (...members) => ({ members, method: "replace" });
const trial = (percent, ...members) => ({ members, method: "trial", percent });

test("a trial may widen before its members are replaced", () => {
  expect(faultIn([trial(5, "a"), trial(50, "a", "b"), replace("a", "b")], ["a", "b"])).toBeUndefined();
});

test.each([
  [undefined, /not a list/],
  [[null], /stage 1 has no members/],
  [[replace()], /stage 1 has no members/],
  [[replace("a", "z")], /names "z"/],
  [[replace("a"), replace("a")], /stage 2 names "a"/],
  [[replace("a")], /never changes "b"/],
  [[replace("a", "a", "b")], /names a member twice/],
  [[{ members: ["a", "b"], method: "swap" }], /unknown method "swap"/],
  [[trial(100, "a"), replace("a", "b")], /needs a percent/],
  [[trial(undefined, "a"), replace("a", "b")], /needs a percent/],
  [[trial(10, "a"), replace("b"), replace("a")], /not followed/],
  [[trial(10, "a"), { members: ["a", "b"], method: "deleteFirst" }], /not followed/],
  [[replace("b"), trial(10, "a")], /not followed/],
])("finds the fault in %j", (stages, fault) => {
  expect(faultIn(stages, ["a", "b"])).toMatch(fault);
});

test.each([
  [[false, false], 30, [50, 50]],
  [[true, false, false], 10, [10, 45, 45]],
  [[true, true, false], 50, [25, 25, 50]],
  [[true, false], 0.1, [1, 100]],
])("weighs %j at %d%%", (onTrial, percent, weights) => {
  expect(weightsFor(onTrial, percent)).toEqual(weights);
});
