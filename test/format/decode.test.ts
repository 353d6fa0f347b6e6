import { expect, test } from "vitest";
import { emptyLedger } from "../../src/core/state";
import { birthSchema, decode, ledgerSchema, sealSchema } from "../../src/format/decode";
import { encode } from "../../src/format/decode.js";
import { play } from "../simulation/history";

const birth = { unit: "web", number: 1, name: "web-1", createdAt: 5, reason: "first", why: "" };

test("every record of 50 simulated histories is read back whole", async () => {
  let ledgers = 0;
  const checking = (venue) => {
    const store = venue.store.bind(venue);
    venue.store = (ledger) => {
      ledgers++;
      expect(encode(decode(ledgerSchema, encode(ledger), "ledger"))).toBe(encode(ledger));
      return store(ledger);
    };
    return venue;
  };
  for (let seed = 1; seed <= 50; seed++) {
    const { sim, error } = await play(seed, { venue: checking });
    expect(error).toBeUndefined();
    for (const { birth, seal } of sim.stack.read().generations) {
      expect(decode(birthSchema, encode(birth), "birth")).toEqual(birth);
      expect(decode(sealSchema, encode(seal), "seal")).toEqual(seal);
    }
  }
  expect(ledgers).toBeGreaterThan(500);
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
  expect(() => decode(birthSchema, '{"format":2,"data":0}', "web 1")).toThrow(/newer changeover \(format 2/);
});
