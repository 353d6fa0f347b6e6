import { mkdtempSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { StepLog } from "../../src/steps/log.js";
import { Redactor } from "../../src/steps/redact.js";

function open(...secrets) {
  const folder = mkdtempSync(join(tmpdir(), "step-log-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  const redactor = new Redactor();
  for (const secret of secrets) redactor.add(secret);
  const file = join(folder, "run/step.log");
  return { folder, file, log: new StepLog(file, [redactor.stream()]) };
}

test("hundreds of megabytes go to the file as they come, and only a tail stays in memory", () => {
  const { log, file } = open("a secret that never shows");
  const chunk = Buffer.from(`${"x".repeat(1023)}\n`.repeat(64));
  const before = process.memoryUsage().rss;
  for (let count = 0; count < 4800; count++) log.write(chunk);

  expect(statSync(file).size).toBe(300 * 2 ** 20);
  expect(process.memoryUsage().rss - before).toBeLessThan(200 * 2 ** 20);
  log.write("the end");
  log.close();
  expect(log.tail).toMatch(/x\nthe end$/);
  expect(log.tail.length).toBeLessThanOrEqual(4000);
});

test("a secret is masked wherever two chunks divide it, inside a character too", () => {
  const bytes = Buffer.from("key=pässwörd🔑 ok");
  for (let cut = 0; cut <= bytes.length; cut++) {
    const { log, file } = open("pässwörd🔑");
    log.write(bytes.subarray(0, cut));
    expect("key=[secret] ok").toContain(log.tail);
    log.write(bytes.subarray(cut));
    log.close();
    expect([log.tail, readFileSync(file, "utf8")]).toEqual(["key=[secret] ok", "key=[secret] ok"]);
  }
});

test("what only looked like the start of a secret is not lost", () => {
  const { log } = open("password");
  log.write("all tests pass");
  log.close();
  expect(log.tail).toBe("all tests pass");
});

test("the tail reads as a terminal would show it", () => {
  const { log } = open();
  log.write("\u001b[32mgreen\u001b[0m\r\n10%\r50%\r100%\r\n");
  expect(log.tail).toBe("green\n100%");
  log.close();
});

test("the file is made at the first output, for its owner alone, and takes nothing after the end", () => {
  const { log, file } = open();
  expect(log.path).toBeUndefined();
  log.write("hello");
  log.close();
  log.write("late");
  expect([log.path, readFileSync(file, "utf8"), statSync(file).mode & 0o777]).toEqual([file, "hello", 0o600]);
});

test("a log that cannot be written still has its tail", () => {
  const { log, folder } = open();
  writeFileSync(join(folder, "run"), "a file where the folder should be");
  log.write("hello");
  log.close();
  expect([log.path, log.tail]).toEqual([undefined, "hello"]);
});
