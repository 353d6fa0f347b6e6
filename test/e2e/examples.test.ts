// Each example passes the type checks of the SDK's runner, and plans. The tests that deploy them skip those checks.
import { cpSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { allCases } from "../support/all-cases.js";
import { deployment } from "../support/changeover.js";
import { startCloud } from "../support/lab.js";
import { unchecked } from "../support/unchecked.js";

const examples = join(import.meta.dirname, "../../examples");

const bucket = { endpoint: "http://127.0.0.1:9", bucket: "files", accessKey: "access", secretKey: "a secret key" };
const database = { clients: "10.0.0.0/8", appPassword: "a password", replicationPassword: "another password" };
const site = { domain: "example.test", releaseUrl: "http://127.0.0.1:9/", releaseSha1: "0".repeat(40) };
const settings = {
  ...bucket,
  ...database,
  ...site,
  dbPassword: "a third",
  adminPassword: "a fourth",
  knownObject: "a",
  dbUser: "app_1",
  dbPasswords: { app_1: "a fifth" },
};

// These two need a registry to plan, so they get no settings, and run only as far as the first that they require.
const needRegistry = ["container-host", "image-chain"];
const names = readdirSync(examples).filter((name) => !name.endsWith("aws"));

test.each(allCases ? names : ["web-fleet"])("examples/%s", async (name) => {
  const cloud = await startCloud({ bare: true });
  const [, project] = /^name: (.*)/m.exec(readFileSync(join(examples, name, "Pulumi.yaml"), "utf8"));
  const config = Object.fromEntries(Object.entries(settings).map(([key, value]) => [`${project}:${key}`, value]));
  const app = deployment(cloud, {
    [`${name}/Pulumi.dev.yaml`]: JSON.stringify({ config }),
    [`${name}/deploy-key`]: cloud.key.privateKey,
    [`${name}/deploy-key.pub`]: cloud.key.publicKey,
  });
  cpSync(examples, app.folder, { recursive: true });
  const actions = join(app.folder, "node_modules/changeover-supply-chain-example");
  cpSync(join(examples, "image-chain/supply-chain"), actions, { recursive: true });
  const { code, text } = await app.run("preview", "--cwd", name);
  const [exit, said] = needRegistry.includes(name) ? [2, "Missing required configuration"] : [0, "Plan for stack dev"];
  expect(code, text).toBe(exit);
  expect(text).toContain(said);
});

test.runIf(allCases)("examples/local releases an edit and refuses a bad one, as its first lines say", async () => {
  const cloud = await startCloud({ bare: true });
  const app = deployment(cloud, {}, unchecked(cloud.env));
  cpSync(join(examples, "local"), app.folder, { recursive: true });
  const read = (folder) => readFileSync(join(app.folder, folder, "index.html"), "utf8");
  await app.up();
  expect(read("releases/current")).toBe(read("site"));

  const edited = read("site").replaceAll("Hello", "Welcome");
  app.write({ "site/index.html": edited });
  await app.up();
  expect(read("releases/current")).toBe(edited);

  app.write({ "site/index.html": edited.replace(/<h1>.*/, "") });
  expect((await app.up(1)).text).toContain("index.html has no <h1>");
  expect(read("releases/current")).toBe(edited);
});
