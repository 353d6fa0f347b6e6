import { spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, readFileSync } from "node:fs";
import { createServer } from "node:net";
import { join, resolve } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { folder, listen, processesWith, sharedServer } from "../support/action-fixtures";

const lab = sharedServer();

/** Starts a program that runs actions, with a temporary folder of its own. */
function program(body) {
  const temporary = folder();
  const code = `
    const { http, local, ssh, tcp } = require(${JSON.stringify(resolve("src/actions"))});
    const gen = require(${JSON.stringify(resolve("test/support/action-context"))}).generation();
    const host = ${JSON.stringify(lab.host)};
    process.env.TMPDIR = ${JSON.stringify(temporary)};
    (async () => { ${body} })();`;
  const child = spawn(process.execPath, ["--require", "tsx/cjs", "-"], {
    stdio: ["pipe", "pipe", "inherit"],
  });
  onTestFinished(() => child.kill("SIGKILL"));
  child.stdin.end(code);
  const folders = () => readdirSync(temporary).filter((name) => name.startsWith("changeover-"));
  return { child, temporary, folders };
}

test("the program goes idle after its actions and not before, and can run more then", async () => {
  const { child, folders } = program(`
    await gen.run(ssh.run(host, "sleep 0.2; echo one"));
    await gen.run(local.run("echo two"));
    await gen.run(tcp.connect(host.host, 22));
    await gen.error(http.get("http://" + host.host + ":22"));
    process.once("beforeExit", async () => {
      await gen.run(ssh.run(host, "echo idle"));
      await gen.endPass();
      console.log(gen.log);
    });`);
  expect((await child.stdout.toArray()).join("")).toMatch(/^one\ntwo\n.*accepts.*\nidle\n/);
  expect(folders()).toEqual([]);
  expect(processesWith(`-- ${lab.host.host}`)).toEqual([]);
});

test("after SIGKILL its children stop by themselves, and its key was never on disk", async () => {
  const silent = createServer();
  const port = await listen(silent);
  const { child, temporary, folders } = program(`await Promise.all([
    gen.run(ssh.run(host, "sleep 175.1; true")),
    gen.run(local.run("(setsid sleep 175.2 &); sleep 175.3; true")),
    gen.run(ssh.run({ ...host, host: "127.0.0.1", port: ${port} }, "true")),
  ]);`);
  await once(silent, "connection");
  await expect.poll(() => processesWith("sleep 175.")).toHaveLength(3);
  const onDisk = readdirSync(temporary, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  expect(folders()).toHaveLength(2);
  for (const { parentPath, name } of onDisk) {
    expect(readFileSync(join(parentPath, name), "utf8")).not.toContain("BEGIN OPENSSH PRIVATE KEY");
  }
  child.kill("SIGKILL");
  await expect.poll(() => [...processesWith("sleep 175."), ...processesWith(temporary), ...folders()]).toEqual([]);
});
