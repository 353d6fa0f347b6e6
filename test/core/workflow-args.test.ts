import { expect, test } from "vitest";
import { checkArgs } from "../../src/core/workflow/args.js";

const read = (id) => checkArgs("remove", { id: { type: "number" } }, { id }).id;

test.each([
  ["9007199254740991", 9007199254740991],
  ["-007.50", -7.5],
  ["1e3", 1000],
  ["0.1", 0.1],
  ["0.00000012", 1.2e-7],
  ["0", 0],
  [0.1 + 0.2, 0.1 + 0.2],
])("the number %s arrives whole", (given, number) => {
  expect(read(given)).toBe(number);
});

test.each(["9007199254740993", "-9007199254740992", 2 ** 60, "0.12345678901234567891", "1e-400"])(
  "%s is refused, since it would be rounded",
  (given) => {
    expect(() => read(given)).toThrow(/more digits as "id" than a number holds/);
  },
);
