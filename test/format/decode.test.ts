import { expect, test } from "vitest";
import { emptyLedger } from "../../src/core/state";
import { attemptSchema, birthSchema, decode, encode, ledgerSchema, sealSchema } from "../../src/format/decode";
import { load } from "../simulation/bundled";

const birth = { unit: "web", number: 1, name: "web-1", createdAt: 5, reason: "first", why: "" };

test("every record of 300 simulated histories is read back whole", async () => {
  const { records, search } = await load();
  records.texts = new Set();
  expect(await search(1, 300)).toEqual([]);
  const all = [...records.texts].map((text) => JSON.parse(text));
  for (const [field, schema] of Object.entries({
    slots: ledgerSchema,
    steps: sealSchema,
    passed: attemptSchema,
    createdAt: birthSchema,
  })) {
    const ofKind = all.filter((record) => field in record);
    expect(ofKind.length).toBeGreaterThan(100);
    for (const record of ofKind) expect(decode(schema, encode(record), field)).toEqual(record);
  }
});

test("null is a value", () => {
  const slots = { web: { unit: "web", last: 1, marks: { 1: { joined: null } } } };
  const ledger = { ...emptyLedger(), slots, params: { limit: null } };
  expect(decode(ledgerSchema, encode(ledger), "ledger")).toEqual(ledger);
});

test.each([
  [undefined, /it is not JSON/],
  ['{"format":1,"da', /it is not JSON/],
  ["null", /no format version/],
  [JSON.stringify({ data: birth }), /no format version/],
  [encode({ ...birth, number: -1 }), /"number" is not valid/],
  [encode({ ...birth, reason: "whim" }), /"reason" is not valid/],
])("names the damage in %s", (text, detail) => {
  const reading = () => decode(birthSchema, text, "web 1");
  expect(reading).toThrow(detail);
  expect(reading).toThrow(expect.objectContaining({ exitCode: 4, message: expect.stringContaining("web 1") }));
});

test("a newer format asks for an upgrade", () => {
  expect(() => decode(birthSchema, '{"format":3,"data":0}', "web 1")).toThrow(/newer changeover \(format 3/);
});
