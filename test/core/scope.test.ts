import { expect, test } from "vitest";
import { addressesIn, releasedIn, translated } from "../../src/core/addresses.js";
import { hasHole, missingField } from "../../src/core/scope/guard.js";
import { allBut, exactly, Targets } from "../../src/core/scope/patterns.js";
import { Wave } from "../../src/core/scope/wave.js";
import { mentions } from "../../src/core/stack/mentions.js";
import { checksum, isSameValue, secretOnWire } from "../../src/core/stack/values.js";

const urn = (chain, name = "it") => `urn:pulumi:dev::app::${chain}::${name}`;
const generation = "changeover:index:Unit$changeover:web:Generation1";
const held = [urn(generation), urn(`${generation}$cloud:index:Server`)];

test("patterns leave out what is held, and take in resources and components that the plan never saw", () => {
  const targets = new Targets(allBut(held, [urn("changeover:index:Unit"), urn("cloud:index:Ip")]));
  expect(held.filter((each) => targets.has(each))).toEqual([]);
  const unseen = ["cloud:index:Dns", "my:index:Db$cloud:index:Server", "cache:a:B$c:d:E$f:g:H", "Odd$cloud:index:Ip"];
  expect(unseen.filter((chain) => !targets.has(urn(chain)))).toEqual([]);
});

test("patterns tell apart two resources of one type, unless the targeted one has a * in its name", () => {
  const [www, mail, any] = ["www", "mail", "*"].map((name) => urn("cloud:index:Dns", name));
  const targets = new Targets(allBut([mail, any], [www]));
  expect([www, mail, any].map((each) => targets.has(each))).toEqual([true, false, false]);
  expect(new Targets([exactly(any)]).has(mail)).toBe(true);
});

test.each([
  ["10.0.0.1", true],
  ["http://10.0.0.1:80/", true],
  [["a", { to: secretOnWire("10.0.0.1") }], true],
  ["10.0.0.12", false],
  ["110.0.0.1", false],
  ["10.0.0.1.5", false],
])("%j mentions 10.0.0.1: %s", (value, expected) => {
  expect(mentions(value, ["10.0.0.1"])).toBe(expected);
});

test("a number mentions the ID that it was made from", () => {
  expect([mentions(1003, ["1003"]), mentions(10031, ["1003"])]).toEqual([true, false]);
});

test("only what the cloud chose counts as an address", () => {
  const outputs = {
    publicIp: "192.0.2.1",
    privateDns: "ip-1.internal",
    description: "a-b",
    hostname: "web-1",
    ipv6: "",
  };
  expect(addressesIn(outputs, { hostname: "web-1" })).toEqual({ publicIp: "192.0.2.1", privateDns: "ip-1.internal" });
});

test("addresses that have changed places are each translated once, and a released one is found", () => {
  const moved = { "10.0.0.1": "10.0.0.2", "10.0.0.2": "10.0.0.1", "10.0.0.3": "" };
  expect(translated({ "10.0.0.1": ["10.0.0.2", "10.0.0.21", "10.0.0.3"] }, moved)).toEqual({
    "10.0.0.2": ["10.0.0.1", "10.0.0.21", "10.0.0.3"],
  });
  expect([releasedIn({ url: "http://10.0.0.3/" }, moved), releasedIn("10.0.0.30", moved)]).toEqual([
    "10.0.0.3",
    undefined,
  ]);
});

test.each([
  [undefined, "10.0.0.1", true],
  ["http://undefined:80", "http://10.0.0.1:80", true],
  [["a", null], ["a", "b"], true],
  [`x ${missingField}`, "x y", true],
  [undefined, undefined, false],
  ["undefined behaviour", "undefined behaviour", false],
  [["a"], ["a", "b"], false],
])("%j in place of %j is a hole: %s", (value, before, expected) => {
  expect(hasHole(value, before)).toBe(expected);
});

// Seals hold these, so if one changes, a provider's needless diff counts as an edit.
test("checksums are stored, so they never change, and they ignore secrecy and providers' notes", () => {
  const value = { b: [1, "é"], a: { size: 2 } };
  expect(checksum(value)).toMatchInlineSnapshot(`"trm1p9lixutu"`);
  const dressed = secretOnWire({ a: { size: 2, __defaults: [] }, b: [1, secretOnWire("é")] });
  expect([checksum(dressed), isSameValue(value, dressed)]).toEqual([checksum(value), true]);
  expect(checksum({ ...value, a: { size: 3 } })).not.toBe(checksum(value));
});

test("a resource that an apply declares depends on the gate whose outputs it holds, or else on all that opened", () => {
  const wave = new Wave();
  for (const unit of ["a", "b"]) wave.opened({ seals: [`seal ${unit}`], served: [{ outputs: { id: `${unit}-1` } }] });
  const declare = (inputs, needs = []) =>
    wave.attribute({ urn: urn("cloud:index:Dns"), kind: "custom", inputs, needs });
  expect(declare({ value: "b-1" })).toEqual(["seal b"]);
  expect(declare({ value: "other" })).toEqual(["seal a", "seal b"]);
  expect(declare({ value: "a-1" }, ["seal a"])).toEqual([]);
  wave.passed();
  expect(declare({ value: "b-1" })).toEqual([]);
});
