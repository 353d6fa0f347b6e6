import { expect, test } from "vitest";
import { driven } from "./driven.js";

test("a base image that is declared wrongly is refused, with the fix", async () => {
  const program = await driven(`
    const { BaseImage } = require("changeover");
    const cloud = { server() {}, snapshot() {} };
    const good = { server: {}, login: {}, build() {} };
    const refusals = [
      [good],
      [cloud, { ...good, steps: [] }],
      [cloud, { ...good, build: undefined }],
      [cloud, { ...good, server: undefined }],
      [cloud, { ...good, login: undefined }],
      [cloud, { ...good, login: pulumi.secret({ user: "root" }) }],
      [cloud, { ...good, login: { host: "10.0.0.1" } }],
    ].map((args) => {
      try {
        new BaseImage("image", ...args);
      } catch (error) {
        return error.fix && error.message;
      }
    });
    throw new Error(JSON.stringify(refusals));`);
  const badLogin = "The login of image must be a connection without its host.";
  expect(JSON.parse((await program.call("idle")).error.message)).toEqual([
    "The base image image was not given a cloud.",
    expect.stringContaining('has no option "steps"'),
    "image has no build function.",
    "image has no server.",
    ...[badLogin, badLogin, badLogin],
  ]);
});
