import { expect, test } from "vitest";
import { allCases } from "../support/all-cases.js";
import { deployment } from "../support/changeover.js";
import { startCloud } from "../support/lab.js";

const program = `
const pulumi = require("@pulumi/pulumi");
const lab = require("@changeover/lab");
const config = new pulumi.Config();
if (config.getBoolean("broken")) throw new pulumi.RunError("broken on purpose");
console.log("dry run: " + pulumi.runtime.isDryRun());
new lab.Thing("thing", { value: config.require("word") + " " + process.env.SUFFIX });
`;

test.runIf(allCases)(
  "plain `pulumi up` runs a program with its configuration and environment, and shows its output and errors",
  async () => {
    const cloud = await startCloud({ bare: true });
    const app = deployment(cloud, { "index.js": program }, { ...cloud.env, SUFFIX: "a=b" });
    await app.pulumi("stack", "init");

    const good = await app.pulumi("up", "--yes", "--skip-preview", "--config", "word=hello");
    expect(good.code, good.text).toBe(0);
    expect(good.text).toContain("dry run: false");
    expect(cloud.resources("Thing").map(({ inputs }) => inputs.value)).toEqual(["hello a=b"]);

    const bad = await app.pulumi("preview", "--config", "broken=true");
    expect(bad.code).not.toBe(0);
    expect(bad.text).toContain("broken on purpose");
  },
);
