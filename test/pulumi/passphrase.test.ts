// An export whose secrets the command opens itself, against the one that Pulumi opens.
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { plain } from "../../dist/core/stack/values.js";
import { Passphrase } from "../../dist/pulumi/passphrase.js";
import { Stack } from "../../dist/pulumi/stack.js";
import { launch } from "../support/changeover.js";

const secret = (value) => ({
  "4dabf18193072939515e22adb298388d": "1b47061264138c4ac30d75fd1eb44270",
  plaintext: JSON.stringify(value),
});

test("the passphrase opens an export as Pulumi does, and a wrong one is Pulumi's to report", async () => {
  const folder = mkdtempSync(join(tmpdir(), "passphrase-"));
  onTestFinished(() => rmSync(folder, { recursive: true }));
  writeFileSync(join(folder, "Pulumi.yaml"), "name: app\nruntime: nodejs\n");
  writeFileSync(join(folder, "phrase"), "pässwörd 🔑\r\n");
  const env = {
    PATH: process.env.PATH,
    HOME: folder,
    PULUMI_SKIP_UPDATE_CHECK: "true",
    PULUMI_BACKEND_URL: `file://${folder}`,
    PULUMI_CONFIG_PASSPHRASE_FILE: "phrase",
  };
  const pulumi = async (...args) => {
    const { code, text, stdout } = await launch("pulumi", ["stack", ...args, "--stack", "dev"], folder, env).done;
    expect(code, text).toBe(0);
    return stdout;
  };
  await pulumi("init");
  const salt = /encryptionsalt: (.*)/.exec(readFileSync(join(folder, "Pulumi.dev.yaml"), "utf8"))[1];
  const outputs = {
    text: secret('é <a> & "ciphertext": \u2028 🔑'),
    empty: secret(""),
    nested: secret({ list: [secret(1e21), secret({ deep: secret(null) })], ciphertext: "mine" }),
    open: { ciphertext: "v1:a:b" },
  };
  const resources = [
    { urn: "urn:pulumi:dev::app::pulumi:pulumi:Stack::app-dev", type: "pulumi:pulumi:Stack", outputs },
  ];
  const deployment = { secrets_providers: { type: "passphrase", state: { salt } }, resources };
  writeFileSync(join(folder, "state.json"), JSON.stringify({ version: 3, deployment }));
  await pulumi("import", "--file", "state.json");

  const [sealed, theirs] = [JSON.parse(await pulumi("export")), JSON.parse(await pulumi("export", "--show-secrets"))];
  expect(JSON.stringify(sealed)).not.toContain("plaintext");
  const ours = await new Passphrase({ cwd: folder, env }).reveal(sealed, salt);
  const [mine, expected] = [ours, theirs].map((each) => each.deployment.resources[0].outputs);
  expect(mine.text).toEqual(expected.text);
  expect(plain(mine)).toEqual(plain(expected));
  expect(plain(mine)).toEqual(plain(outputs));

  const stack = await Stack.find(folder, "dev", { ...env, PULUMI_CONFIG_PASSPHRASE: "another" });
  onTestFinished(() => stack.close());
  await expect(stack.export()).rejects.toThrow("The passphrase does not open this stack.");
});
