import { expect, test } from "vitest";
import { formatDuration, parseDuration, parseWait } from "../../src/core/duration";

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

test("a time that no date or timer can hold is refused", () => {
  expect(() => parseDuration("999999999d", "keepPrevious")).toThrow(/^keepPrevious is .*beyond the last date/);
  expect(() => parseDuration(`${"9".repeat(400)}s`, "maxAge")).toThrow(/beyond the last date/);
  expect(() => parseDuration("0.0001s", "It")).toThrow(/less than a millisecond/);
  expect(new Date(Date.now() + parseDuration("99000000d", "It")).toISOString()).toMatch(/^\+27/);
  expect(() => parseWait("25d", "The pause")).toThrow(/too long to wait/);
  expect(parseWait("24d", "The pause")).toBe(24 * 86_400_000);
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
