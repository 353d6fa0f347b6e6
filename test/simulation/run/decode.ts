// Stands in for `src/format/decode.ts`, whose sorting and checking would take a fifth of the simulation's time.
const decoded = new Map<unknown, unknown>();

export const formatVersion = 2;
export const [birthSchema, sealSchema, ledgerSchema] = [];

export function encode(data: unknown) {
  return JSON.stringify(data);
}

export function decode(_schema: unknown, text: string) {
  if (decoded.size > 500) decoded.clear();
  return decoded.get(text) ?? decoded.set(text, JSON.parse(text)).get(text);
}

export function formatOf() {
  return formatVersion;
}
