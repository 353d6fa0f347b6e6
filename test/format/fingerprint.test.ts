import { expect, test } from "vitest";
import { ansible } from "../../src/actions/index.js";
import { secretKey, unknownValue } from "../../src/core/data.js";
import { compareFingerprints, phraseOf } from "../../src/core/planning/differences.js";
import { digest, fingerprintOf, isUnchanged } from "../../src/format/fingerprint.js";
import { call, defineAction } from "../../src/steps/action.js";
import { provisionOf } from "../../src/steps/provision.js";

const explain = (before, after) => compareFingerprints(before, after).map(phraseOf);

defineAction("run", () => {}, { fingerprint: ({ script }) => ({ script: script.trim() }) });
const step = (name, script, password = "") => provisionOf({ name, kind: "run", args: { script, password } });
const site = (entries) => ({ kind: "changeover:files", path: "site", digest: JSON.stringify(entries), entries });
const why = (before, after) => explain(fingerprintOf(...before), fingerprintOf(...after));

// If one of these changes, every server of every user is rebuilt at the next `up`.
test("fingerprints are stored, so they never change", () => {
  // printf '{"a":[1,null,true],"b":"é"}' | sha256sum
  expect(digest({ b: "é", a: [1, null, true] })).toBe("052bf4934febe2a267bfd9576365d3d3");
  const inputs = {
    server: "nginx",
    deep: { a: { b: 1 } },
    "odd key": [],
    token: { [secretKey]: "t" },
    site: site({ a: "1" }),
  };
  const { digests, files } = fingerprintOf(inputs, [step("install it", "apt-get install")]);
  expect({ digests, files }).toMatchInlineSnapshot(`
    {
      "digests": {
        "inputs.deep.a": "eb8ed3ccb5023093b56f490a46501e88",
        "inputs.server": "723886a6d334f0ca2dc7f8258e249a39",
        "inputs.site": "e5eaa57a14c0fa52e77b875783cf9774",
        "inputs.token": "8ca5d81566f88badd698137ac629cbf9",
        "inputs["odd key"]": "4f53cda18c2baa0c0354bb5f9a3ecbe5",
        "provision order": "5c08e7c3d5ff7f730106dfcea4150e4f",
        "provision["install it"] action": "5e87f618bd8837e87070ae7f83753c6a",
        "provision["install it"].script": "2a46fdc696954e1ed6da70455f431967",
      },
      "files": {
        "inputs.site": {
          "entries": {
            "a": "1",
          },
          "path": "site",
        },
      },
    }
  `);
});

test("key order, secrecy and what the action leaves out make no difference", () => {
  const before = [{ a: 1, b: { c: 2, d: "x" } }, [step("s", "make", "old")]];
  expect(why(before, [{ b: { d: { [secretKey]: "x" }, c: 2 }, a: 1 }, [step("s", "make\n", "new")]])).toEqual([]);
});

const calling = (code) => provisionOf({ name: "s", kind: call(1, new Function(`return ${code}`)()).kind, args: 1 });
const playbook = (secretVars) =>
  provisionOf({
    name: "s",
    kind: ansible.playbook({ host: "a" }, site({})).kind,
    args: { connection: {}, options: { secretVars } },
  });
const sealedByFormat1 = (...args) => ({ ...fingerprintOf(...args), extraDigests: undefined, secretPaths: undefined });

test("an edit to a function is a change, and its comments, layout and line ends are not", () => {
  const before = [null, [calling("() => install(`a\n b`)")]];
  expect(why(before, [null, [calling("()=>\r\n  // now\r\n  install( `a\r\n b` /* too */)")]])).toEqual([]);
  expect(why(before, [null, [calling("() => install(`a\n  b`)")]])).toEqual(["provision.s function changed"]);
  // printf '["(",")","=>","1"]' | sha256sum
  expect(fingerprintOf(null, [calling("() => 1")]).extraDigests).toEqual({
    "provision.s function": "99160c4df485096a7ff218c82298ef0d",
  });
});

test("so is an edit to a defined action, but never one to changeover's own", () => {
  defineAction("changeover:own", () => {});
  const extras = (kind) =>
    Object.keys(fingerprintOf(null, [provisionOf({ name: "s", kind, args: { script: "" } })]).extraDigests);
  expect([extras("run"), extras("changeover:own")]).toEqual([["provision.s function"], []]);
});

test("a secret variable of a playbook is a change", () => {
  const before = [null, [playbook({ password: "old" })]];
  expect(why(before, [null, [playbook({ password: { [secretKey]: "old" } })]])).toEqual([]);
  expect(why(before, [null, [playbook({ password: "new" })]])).toEqual(["provision.s secrets changed"]);
  expect(why(before, [null, [playbook({ password: unknownValue })]])).toEqual(["provision.s secrets will change"]);
  expect(why([null, [playbook({})]], before)).toEqual(["provision.s secrets added"]);
  expect(isUnchanged(playbook({ password: "new" }), fingerprintOf(...before))).toBe(false);
});

test.each([calling("() => 1"), playbook({ password: "old" })])("a seal of format 1 takes today's digests", (step) => {
  const old = sealedByFormat1(null, [step]);
  expect([explain(old, fingerprintOf(null, [step])), isUnchanged(step, old)]).toEqual([[], true]);
});

test.each([fingerprintOf, sealedByFormat1])("a difference never names a key of a secret object", (seal) => {
  const tokens = (...keys) => ({ [secretKey]: Object.fromEntries(keys.map((key) => [key, "ana"])) });
  const using = (args) => [null, [provisionOf({ name: "s", kind: call(1, () => 1).kind, args })]];
  const told = (before, after) => explain(seal(...before), fingerprintOf(...after));
  const inputs = [{ tokens: tokens("key-1") }, []];
  expect(told(inputs, [{ tokens: tokens("key 2") }, []])).toEqual(["inputs.tokens changed"]);
  expect(told(inputs, [{}, []])).toEqual(["inputs.tokens removed"]);
  expect(told([{}, []], inputs)).toEqual(["inputs.tokens added"]);
  expect(told(inputs, [{ tokens: unknownValue }, []])).toEqual(["inputs.tokens will change"]);
  expect(told([tokens("key-1"), []], [tokens("key-2"), []])).toEqual(["inputs changed"]);
  expect(told(using({ env: tokens("key-1") }), using({ env: tokens("key-2") }))).toEqual(["provision.s.env changed"]);
});

test.each([
  [{ a: 1 }, { a: "1" }, ["inputs.a changed"]],
  [{ a: { b: 1 } }, { a: { b: 1, c: null } }, ["inputs.a.c added"]],
  [{ a: {} }, { a: [] }, ["inputs.a changed"]],
  [{ a: [1, 2] }, { a: [2, 1] }, ["inputs.a changed"]],
  [{ "a.b": 1 }, { a: { b: 1 } }, ["inputs.a.b added", 'inputs["a.b"] removed']],
  [{ a: 1 }, { a: unknownValue }, ["inputs.a will change"]],
  [{ a: [[site({ x: "1" })]] }, { a: [[site({ x: "2", y: "1" })]] }, ["site/x changed", "site/y added"]],
])("%j to %j is a change", (before, after, phrases) => {
  expect(why([before, []], [after, []])).toEqual(phrases);
});

test("so are a step's arguments, and the order of the steps", () => {
  const [a, b] = [step("a", "one"), step("b", "two")];
  expect(why([null, [a, b]], [null, [a, step("b", "three")]])).toEqual(["provision.b.script changed"]);
  expect(why([null, [a, b]], [null, [b, a]])).toEqual(["provision order changed"]);
});

test("an action that cannot digest an unknown value will change", () => {
  const unknown = provisionOf({ name: "a", kind: "run", args: unknownValue });
  expect(why([null, [step("a", "one")]], [null, [unknown]])).toContain("provision.a will change");
});

test("a step is not confused with one whose name starts as its own does", () => {
  const stored = fingerprintOf(null, [step("a", "one"), step("ab", "two"), step("a b", "three")]);
  expect([isUnchanged(step("a", "one"), stored), isUnchanged(step("a", "two"), stored)]).toEqual([true, false]);
});
