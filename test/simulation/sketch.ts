// Small programs for the tests that choose their own histories.
import { type Program, type ReaderSpec, reader, type UnitSpec, unit } from "./model/program";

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
