// Small programs for the tests that choose their own histories.

import { type Program, type ReaderSpec, reader, type UnitSpec, unit } from "./model/program";
import { namesOf } from "./model/things";

type Part = Partial<UnitSpec> & { role: string; readers?: Partial<ReaderSpec>[] };

/** Each unit has an address, unless it is given `readers`. A door is named like "web's address". */
export function programOf(...parts: Part[]): Program {
  return {
    key: parts.some(({ keyed }) => keyed) ? { name: "key", version: 1 } : undefined,
    plain: [],
    units: parts.map(({ role, readers: _, ...options }) => unit(role, options)),
    readers: parts.flatMap(({ role, readers = [{}] }) =>
      readers.map((options) => reader(`${role}'s ${(options.kind ?? "Address").toLowerCase()}`, role, options)),
    ),
  };
}

/** Makes stacks that serve release 1, with release 2 of their first unit in the program. */
export function releasingOn(newStack) {
  return async (...parts: [Part, ...Part[]]) => {
    const sim = newStack();
    sim.write(programOf(...parts));
    await sim.up();
    sim.edit(parts[0].role, { release: 2 });
    sim.transcript();
    return sim;
  };
}

export const find = ({ cloud }, name: string) => cloud.servers.find((server) => server.name === name);
export const running = ({ cloud }) => namesOf(cloud.servers.filter(({ exists }) => exists));
export const serving = ({ cloud }) => namesOf([...cloud.doors.values()].flatMap(({ servers }) => servers));
