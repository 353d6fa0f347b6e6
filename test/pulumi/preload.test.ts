// What the program's process loads ahead must mean the same as if the SDK's runner had loaded it.
import { fileURLToPath } from "node:url";
import { expect, test } from "vitest";
import { launch } from "../support/changeover.js";

const repository = fileURLToPath(new URL("../..", import.meta.url));

test("the SDK is loaded ahead with no setting read, and again if an environment brings one", async () => {
  const script = `
    const { forgetIfStale, preload } = require("./dist/pulumi/preload.js");
    const isLoaded = () => require.resolve("@pulumi/pulumi") in require.cache;
    preload();
    forgetIfStale({ PULUMI_CONFIG: "{}", AWS_REGION: "eu-west-1" });
    const kept = isLoaded();
    const added = { PULUMI_ERROR_OUTPUT_STRING: "true" };
    forgetIfStale(added);
    Object.assign(process.env, added, { PULUMI_NODEJS_STACK: "prod" });
    const { getStack } = require("@pulumi/pulumi");
    console.log(JSON.stringify([kept, getStack(), require("@pulumi/pulumi/utils").errorOutputString]));`;
  const { text } = await launch(process.execPath, ["-e", script], repository, { PATH: process.env.PATH }).done;
  expect(text).toBe('[true,"prod",true]\n');
});
