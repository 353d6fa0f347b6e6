import { expect, test } from "vitest";
import { refuseDataLoss, refuseTriggersOnData } from "../../src/core/planning/data-loss.js";
import { refuseUnmeasured } from "../../src/core/planning/refusals.js";

const urn = (type, name) => `urn:pulumi:dev::app::changeover:db:Generation1$cloud:index:${type}::${name}`;
const [vm, disk, record] = [urn("Server", "vm"), urn("Volume", "disk"), urn("Record", "name")];

function refusal(act) {
  try {
    act();
  } catch (error) {
    return error.message;
  }
}

test.each([
  [
    { maxAge: 1, inPlace: ["db"] },
    [vm],
    "The maxAge of db could never replace db, which holds data: it is updated in place.",
  ],
  [
    { heal: true },
    [vm, disk],
    'The heal of db could never replace db, which holds data: it has cloud:index:Volume "disk".',
  ],
  [{ heal: true, scratch: ["disk"] }, [vm, disk], undefined],
  [{ heal: true, inPlace: ["db"], scratch: ["disk"] }, [vm, disk], expect.stringContaining("updated in place")],
  [{ maxAge: 1, inPlace: ["db"], scratch: true }, [vm, disk], undefined],
  [{ maxAge: 1, cluster: true }, [vm], undefined],
])("a trigger on %j", (unit, parts, message) => {
  expect(refusal(() => refuseTriggersOnData({ name: "db", inPlace: [], ...unit }, "db", { parts }))).toEqual(message);
});

test.each([
  [{ minHealthy: 2 }, [], true],
  [{ minHealthy: "majority", cluster: true }, [{ phase: "retire" }], true],
  [{ minHealthy: 2 }, [{ phase: "verify" }], false],
  [{ minHealthy: 2, hasHealth: true }, [], false],
  [{ minHealthy: 0 }, [], false],
])("%j with the stored steps %j", (unit, steps, refused) => {
  const message = refusal(() => refuseUnmeasured({ name: "db", ...unit }, { draft: { seal: { steps } } }));
  expect(message?.startsWith("Nothing can measure the minHealthy of db") ?? false).toBe(refused);
});

function planning({ marks = {}, seal = { resources: [] }, units = [], removed = [], parts = [vm, disk, record] }) {
  const generation = { id: "db 1", slot: "db", number: 1, birth: { name: "db-1" }, seal, parts };
  const db = { unit: "db", last: 1, live: 1, marks: { 1: { served: true, scratch: ["disk"], ...marks } } };
  const state = { ledger: { slots: { db } }, generations: [generation] };
  return refusal(() => refuseDataLoss({ state, units }, new Map([["db", { removed }]]), [], { state }));
}

test("an update in place may drop a record or scratch space, and not the server", () => {
  const moves = [{ replace: [], withdraw: [], update: ["db"] }];
  const units = [{ name: "db", slots: [{ slot: "db" }], moves, inPlace: ["db"], scratch: ["disk"] }];
  const dropping = (removed) => planning({ marks: { inPlace: true }, units, removed });
  expect(dropping([record, disk])).toBeUndefined();
  expect(dropping([vm])).toMatch(/^This would delete cloud:index:Server "vm" from db 1/);
});

test("a unit that only release 0.1.0 has deployed may have been updated in place", () => {
  expect(planning({})).toBeUndefined();
  expect(planning({ seal: {}, marks: { scratch: undefined }, parts: [vm] })).toMatch(/may have been updated in place/);
});
