import { expect, test } from "vitest";
import { unknownValue } from "../../src/core/data.js";
import { driven, firstBuild } from "./driven.js";

test("gen.host is stored, and is no part of the fingerprint", async () => {
  const program = await driven(
    `
    const note = defineAction("note", () => {});
    for (const name of ["plain", "web"]) {
      new Unit(name, {
        build(gen) {
          const connection = { host: pulumi.output("10.0.0.1"), user: "root" };
          gen.provision("install", note(name === "web" ? gen.host(connection) : connection));
        },
      });
    }`,
    { builds: { web: firstBuild, plain: firstBuild } },
  );
  await program.call("idle");
  const { host, ...rest } = await program.call("draft", "web");
  expect(host).toEqual({ host: "10.0.0.1", user: "root" });
  expect(rest).toEqual(await program.call("draft", "plain"));
});

test.each([
  ['gen.host({ host: "a" }), gen.host({ host: "b" })', "web calls gen.host twice."],
  ['gen.host({ host: "a", username: "root" })', 'gen.host\'s connection has no option "username".'],
])("%s is refused", async (code, message) => {
  const program = await driven(`new Unit("web", { build: (gen) => void (${code}) });`);
  expect((await program.call("idle")).error.message).toBe(message);
});

test("a preview knows a step's result only if it would not run again, and a reader of candidates depends on the unit", async () => {
  const source = (version) => `
    const echo = defineAction("echo", (text) => text);
    const web = new Unit("web", {
      build: (gen) => ({ same: gen.provision("same", echo("a")), edited: gen.provision("edited", echo("${version}")) }),
    });
    new Thing("firewall", { allowed: web.candidates });`;
  const first = await driven(source("v1"));
  await first.call("idle");
  const dependencies = first.engine.registered.get("firewall").getPropertydependenciesMap().get("allowed");
  expect(dependencies.getUrnsList()).toEqual([expect.stringMatching(/:Unit::web$/)]);

  const { seal, urn } = await first.call("seal", "web", undefined);
  const stored = { urn, seal, birth: { unit: "web", number: 1, name: "web-1" } };
  const preview = await driven(source("v2"), {
    kind: "preview",
    builds: { web: { ...firstBuild, mode: "same", stored } },
  });
  await preview.call("idle");
  expect((await preview.call("draft", "web")).outputs).toEqual({ same: "a", edited: unknownValue });
});
