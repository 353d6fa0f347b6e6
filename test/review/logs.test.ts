import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { FolderReader, noteInContents } from "../../src/run/logs/contents.js";
import { logFileName } from "../../src/steps/log.js";
import { folder } from "../support/action-fixtures.js";

test("a log is followed in whole lines, and a step that runs twice has its output each time", async () => {
  const logs = folder({});
  const step = { type: "step", subject: "web 1", phase: "verify", step: "page" };
  const logFile = join(logs, logFileName("web 1", "verify", "page"));
  const reader = new FolderReader(logs);
  const read = async (from = reader) => {
    const entries = [];
    for await (const { status, text } of from.read(false)) entries.push(status === "output" ? text : `(${status})`);
    return entries;
  };
  const letter = Buffer.from("é");
  noteInContents(logs, { ...step, status: "started" });
  appendFileSync(logFile, Buffer.concat([Buffer.from("one\ncaf"), letter.subarray(0, 1)]));
  expect(await read()).toEqual(["(started)", "one"]);
  appendFileSync(logFile, letter.subarray(1));
  noteInContents(logs, { ...step, status: "passed", logFile });
  noteInContents(logs, { ...step, status: "started" });
  appendFileSync(logFile, "again\n");
  expect(await read()).toEqual(["café", "(passed)", "(started)", "again"]);
  expect(await read()).toEqual([]);
  expect(await read(new FolderReader(logs))).toEqual(["(started)", "one", "café", "(passed)", "(started)", "again"]);
});
