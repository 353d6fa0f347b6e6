import { expect, test } from "vitest";
import { formatDuration, parseDuration } from "../../src/core/duration";

test.each([
  ["500ms", 500],
  ["90s", 90_000],
  ["1h30m", 5_400_000],
  ["1h 30m", 5_400_000],
  ["1.5h", 5_400_000],
  ["7d", 604_800_000],
  ["0s", 0],
])("reads %s", (text, milliseconds) => {
  expect(parseDuration(text, "timeout")).toBe(milliseconds);
});

test.each(["90", 90, "", "soon", "-1s", "1 minute", "1h30", "1,5h"])("refuses %j and names the setting", (text) => {
  expect(() => parseDuration(text, "The timeout")).toThrow(/^The timeout is .*not a duration/);
});

test.each([
  [12, "12ms"],
  [4230, "4.2s"],
  [59_990, "1m"],
  [5_400_000, "1h30m"],
  [3_601_000, "1h"],
])("writes %d as %s", (milliseconds, text) => {
  expect(formatDuration(milliseconds)).toBe(text);
});
