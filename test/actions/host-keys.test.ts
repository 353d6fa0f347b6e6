import { expect, test } from "vitest";
import { Checkpoint } from "../../src/core/stack/checkpoint";
import { generationType } from "../../src/core/stack/urn";
import { StackHostKeys } from "../../src/run/host-keys";

const urn = (name, generation) =>
  `urn:pulumi:dev::app::${generation ? `${generationType("web", generation)}$` : ""}lab:index:Thing::${name}`;
const resource = (name, id, outputs, more = {}) => ({ urn: urn(name, more.generation), id, outputs, ...more });
const server = (generation, address) => resource("vm", `vm-${generation}`, { address }, { generation });
const key = (name) => `* ssh-ed25519 AAAA${name}\n`;
const sealed = (number, memory = {}) => ({ birth: { unit: "web", number }, seal: { memory } });

/** One stack's journal. Each call is a later update, with these resources in its checkpoint. */
function stack() {
  const entries = [];
  return (resources, generations = [], registrations = []) =>
    new StackHostKeys(
      { entries, add: (entry) => entries.push(entry) },
      { checkpoint: new Checkpoint(resources, []), state: { generations } },
      { registrations: new Map(registrations.map((each) => [each.urn, each])) },
    );
}

test("the key of a machine outside the stack holds, whatever the stack builds", () => {
  const update = stack();
  const user = (id) => resource("rule", id, { sources: ["10.9.9.9"] }, { inputs: { sources: ["10.9.9.9"] } });
  update([server(1, "10.0.0.1"), user("a")]).set("db", "10.9.9.9", key("db"));
  expect(update([server(2, "10.0.0.2"), user("b")]).get("db", "10.9.9.9")).toBe(key("db"));
  // A name that is managed by hand may lead to a generation.
  expect(update([], [sealed(2, { pin: key("web") })]).get("db", "10.9.9.9")).toBe(key("db") + key("web"));
});

test("the key of a plain server holds until the stack replaces that", () => {
  const update = stack();
  const db = resource("db", "first", { address: "10.0.0.9" });
  const client = (generation) => ({ ...server(generation, `10.0.0.${generation}`), dependencies: [db.urn] });
  update([db, client(1)]).set("db", "10.0.0.9", key("db"));
  expect(update([db, client(2)]).get("db", "10.0.0.9")).toBe(key("db"));
  const replacing = { urn: db.urn, inputs: {}, needs: [], answer: { id: "second", outputs: db.outputs } };
  expect(update([db], [], [replacing]).get("db", "10.0.0.9")).toBeUndefined();
});

test.each([
  ["itself", (vm) => [resource("ip", "ip", { address: "1.2.3.4" }, { dependencies: [vm.urn] })]],
  [
    "by an association",
    (vm) => [
      resource("ip", "ip", { address: "1.2.3.4" }),
      resource("to", "to", {}, { dependencies: [urn("ip"), vm.urn] }),
    ],
  ],
])("an address that moves %s is pinned afresh for each server", (_, readers) => {
  const update = stack();
  const on = (vm) => update([server(1, "10.0.0.1"), server(2, "10.0.0.2"), ...readers(vm)]);
  on(server(1)).set("ip", "1.2.3.4", key("one"));
  expect(on(server(1)).get("ip", "1.2.3.4")).toBe(key("one"));
  expect(on(server(2)).get("ip", "1.2.3.4")).toBeUndefined();
});

test("a server that still shows the floating address which has left it does not lend it its key", () => {
  const address = "1.2.3.4";
  const [old, next] = [server(1, address), server(2, "10.0.0.2")];
  const association = resource("to", "to", { address }, { dependencies: [urn("ip"), next.urn] });
  const resources = [old, next, resource("ip", "ip", { address }), association];
  expect(stack()(resources, [sealed(1, { ip: key("one") }), sealed(2)]).get("ip", address)).toBeUndefined();
});

test("a generation's server has the key in its seal, and a new one may reuse any address", () => {
  const update = stack();
  update([]).set("pin", "10.0.0.1", key("former"));
  expect(update([server(1, "10.0.0.1")]).get("pin", "10.0.0.1")).toBeUndefined();
  expect(update([server(1, "10.0.0.1")], [sealed(1, { pin: key("one") })]).get("pin", "10.0.0.1")).toBe(key("one"));
});
