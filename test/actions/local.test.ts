import { existsSync, realpathSync } from "node:fs";
import { dirname } from "node:path";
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

test.each([
  ["a bash guard", 'main() { echo ran; }\nif [[ "$BASH_SOURCE" == "$0" ]]; then main; fi'],
  ["a guard against being sourced", "#!/usr/bin/env -S bash -u\n(return 0 2>/dev/null) || echo ran"],
  ["a script that starts itself", '#!/bin/sh\n[ "$1" ] || exec "$0" again\necho ran'],
  ["a script that reads itself", '#!/bin/sh\nsed -n "s/^# //p" "$0"\n# ran'],
  ["a payload after exit", 'cat <<END\nran\nEND\nexit\n"(\u0001'],
  ["Node", "#!/usr/bin/env node\nif (require.main === module) console.log('ran')"],
  ["Python", "#!/usr/bin/python3 -u\nif __name__ == '__main__': print(open(__file__).read()[-3:]) # ran"],
  ["awk", '#!/usr/bin/awk -f\nBEGIN { print "ran" }'],
  ["UTF-16", Buffer.from("\uFEFF# a\u2014b\r\necho ran\r\n", "utf16le").toString()],
])("a script runs as its file would: %s", async (_, script) => {
  expect(await generation().run(local.run(script))).toEqual({ stdout: "ran" });
});

test("a script's file is private, and is gone afterwards though it failed", async () => {
  const gen = generation();
  await gen.error(local.run('stat -c %a "$0" "$(dirname "$0")"; echo "$0"; exit 1'));
  const [file, parent, path] = gen.log.split("\n");
  expect([file, parent, existsSync(dirname(path))]).toEqual(["700", "700", false]);
});

test.each(["", "#!/bin/sh\n", "#!/bin/busybox sh\n"])("an open here-document after %j runs nothing", async (start) => {
  const gen = generation();
  const error = await gen.error(local.run(`${start}  echo first\n  cat <<END\n  text\n  END\n  echo last\n`));
  expect(ChangeoverError.is(error)).toBe(true);
  expect(error.message).toMatch(/here-document .* never ends/);
  expect(gen.log).not.toContain("first");
});

test("UTF-16 that reading has garbled is refused", () => {
  expect(() => local.run(Buffer.from("\uFEFFecho é", "utf16le").toString())).toThrow(
    expect.objectContaining({ fix: expect.stringMatching(/UTF-8/) }),
  );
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
