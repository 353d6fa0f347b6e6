import { realpathSync } from "node:fs";
import { expect, test } from "vitest";
import { local } from "../../src/actions";
import { ChangeoverError } from "../../src/core/errors";
import { generation } from "../support/action-context";
import { folder, processesWith } from "../support/action-fixtures";

test("runs a script, or a program with no shell", async () => {
  const cwd = realpathSync(folder());
  const gen = generation();
  expect(await gen.run(local.run('cat; echo "$PWD $A"; echo note >&2', { cwd, env: { A: 1 } }))).toEqual({
    stdout: `${cwd} 1`,
  });
  expect(gen.log).toContain("note");
  expect(await gen.run(local.run(["echo", "$HOME; *"]))).toEqual({ stdout: "$HOME; *" });
});

test("a failure says where, and what was last printed", async () => {
  const { message } = await generation().error(local.run("echo degraded\nfalse | cat\necho after"));
  expect(message).toBe("The script on this machine exited with code 1.\ndegraded\nThe script stopped at line 2.");
});

test("a missing program or folder is permanent", async () => {
  for (const action of [local.run(["no-such-program"]), local.run("true", { cwd: "no-such-folder" })]) {
    const error = await generation().error(action);
    expect(ChangeoverError.is(error)).toBe(true);
    expect(error.message).toMatch(/no-such-/);
  }
});

test("a timeout leaves no process, though one ignores SIGTERM and one became a daemon", async () => {
  const stop = new AbortController();
  const script = "(trap '' TERM; sleep 171.1; true) &\n(setsid sleep 171.2 &)\nsleep 171.3";
  const failing = generation().error(local.run(script), stop.signal);
  await expect.poll(() => processesWith("sleep 171.").filter((line) => line.startsWith("sleep"))).toHaveLength(3);
  stop.abort(new Error("timed out"));
  expect((await failing).message).toBe("timed out");
  expect(processesWith("sleep 171.")).toEqual([]);
});

test("a background job neither holds the step nor outlives it", async () => {
  expect(await generation().run(local.run("sleep 172 &\necho done"))).toEqual({ stdout: "done" });
  await expect.poll(() => processesWith("sleep 172")).toEqual([]);
});
