import fc from "fast-check";
import { expect, test } from "vitest";
import { encodeName, generationType } from "../../src/core/stack/urn.js";
import { generationName } from "../../src/format/names.js";

const anyText = fc.oneof(fc.string({ unit: "binary" }), fc.string({ unit: fc.constantFrom(..."_-:$*5fa ") }));

test("names are in URNs and in the cloud, so they never change", () => {
  expect(generationType("a::b$*[0] é_", 12)).toBe("changeover:a_3a__3a_b_24__2a__5b_0_5d__20__e9__5f_:Generation12");
  expect(generationName("app", "prod", "web", 4)).toBe("web-prod-4-97442d");
});

test("an encoded name has no character that means something to Pulumi, and loses nothing", () => {
  const decode = (text) => text.replace(/_([0-9a-f]+)_/g, (_, code) => String.fromCharCode(Number.parseInt(code, 16)));
  const holds = (name) => /^[\w-]*$/.test(encodeName(name)) && decode(encodeName(name)) === name;
  expect(fc.check(fc.property(anyText, holds), { seed: 1, numRuns: 1000 }).counterexample).toBeNull();
});

test("a generation's name is a DNS label of at most 32 characters", () => {
  const holds = (stack, unit, number) =>
    /^(?=.{1,32}$)[a-z](-?[a-z0-9])*$/.test(generationName("app", stack, unit, number));
  const property = fc.property(anyText, anyText, fc.integer({ min: 1 }), holds);
  expect(fc.check(property, { seed: 1, numRuns: 1000 }).counterexample).toBeNull();
});

test("names that read the same once they are made safe or cut short still differ", () => {
  const long = "x".repeat(40);
  const units = ["a b", "a-b", "A B", "сайт", "база", `${long}1`, `${long}2`];
  const names = ["app", "shop"].flatMap((project) => units.map((unit) => generationName(project, "dev", unit, 1)));
  expect(new Set(names).size).toBe(names.length);
});
