// The secrets that changeover decrypts itself are held against Pulumi's own reading of the same stack.
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import * as pulumi from "@pulumi/pulumi";
import { afterAll, beforeAll, expect, test } from "vitest";
import { parse } from "yaml";
import { exportStack } from "../../src/pulumi/checkpoint.js";
import { pulumi as run, type Workspace } from "../../src/pulumi/cli.js";
import { Passphrase } from "../../src/pulumi/passphrase.js";
import { exportedToWire } from "../../src/pulumi/secrets.js";
import { Cloud } from "../support/lab.js";
import { inlineStack } from "../support/lab-pulumi.js";

let cloud: Cloud;
let workspace: Workspace;
let salt: string;
let sealed: ReturnType<typeof JSON.parse>;
let shown: typeof sealed;

beforeAll(async () => {
  cloud = await Cloud.start({ bare: true });
  const env = { ...cloud.env, PULUMI_CONFIG_PASSPHRASE: "pässword 🔑" };
  const outputs = async () => ({
    text: pulumi.secret('<a & "b">\n漢字'),
    empty: pulumi.secret(""),
    list: [1, pulumi.secret({ deep: [null, 2.5] })],
    lookalike: { ciphertext: "v1:not:one" },
  });
  const stack = await inlineStack(cloud, outputs, env);
  await stack.up();
  workspace = { cwd: stack.workspace.workDir, env };
  // The SDK flattens a secret inside a secret, and a provider need not.
  const state = await stack.exportStack();
  const root = state.deployment.resources[0].outputs;
  root.nested = { ...root.text, plaintext: JSON.stringify({ inner: root.text }) };
  await stack.importStack(state);
  salt = parse(readFileSync(join(workspace.cwd, "Pulumi.dev.yaml"), "utf8")).encryptionsalt;
  const read = async (...flags) => JSON.parse(await run(workspace, ["stack", "export", "--stack", "dev", ...flags]));
  [sealed, shown] = await Promise.all([read(), read("--show-secrets")]);
});
afterAll(() => cloud.stop());

const outputsIn = ({ resources }) => exportedToWire(resources[0].outputs);

test("it reads what --show-secrets gives", async () => {
  expect(JSON.stringify(sealed)).not.toContain("plaintext");
  const opened = (await Passphrase.open(workspace, salt)).reveal(sealed);
  expect(outputsIn(opened.deployment)).toEqual(outputsIn(shown.deployment));
  expect(outputsIn(opened.deployment).nested.value.inner.value).toBe('<a & "b">\n漢字');
});

test("the passphrase may be in a file", async () => {
  writeFileSync(join(workspace.cwd, "phrase"), "pässword 🔑\n");
  const env = { PULUMI_CONFIG_PASSPHRASE_FILE: "phrase" };
  expect(await Passphrase.open({ ...workspace, env }, salt)).toBeInstanceOf(Passphrase);
});

test("a secret that was tampered with does not open", async () => {
  const damaged = structuredClone(sealed);
  const { text, empty } = damaged.deployment.resources[0].outputs;
  text.ciphertext = ["v1", empty.ciphertext.split(":")[1], text.ciphertext.split(":")[2]].join(":");
  expect((await Passphrase.open(workspace, salt)).reveal(damaged)).toBeUndefined();
});

test("what does not open here is left to Pulumi", async () => {
  const wrong = Passphrase.open({ ...workspace, env: { PULUMI_CONFIG_PASSPHRASE: "another" } }, salt);
  expect(await wrong).toBeUndefined();
  expect(await Passphrase.open(workspace, salt.replace("v1", "v2"))).toBeUndefined();
  expect(outputsIn(await exportStack(workspace, "dev", wrong))).toEqual(outputsIn(shown.deployment));
});
