import { expect, test } from "vitest";
import { play } from "./play";

test("three random histories keep every promise through the real CLI", { timeout: 600_000 }, async () => {
  const passed: number[] = [];
  const { broke, transcript } = await play(13, (history) => passed.push(history));
  expect(broke && `${transcript}\n\n${broke.error.stack}`).toBeUndefined();
  expect(passed).toEqual([11, 12, 13]);
});
