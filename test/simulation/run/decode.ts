// Stands in for `src/format/decode.ts`, whose sorting and checking would take a fifth of the simulation's time.
const decoded = new Map<unknown, unknown>();

export const formatVersion = 2;
export const [attemptSchema, birthSchema, sealSchema, ledgerSchema] = [];

/** A test may collect here the text of every record that is written or read. */
export const records: { texts?: Set<string> } = {};

export function encode(data: unknown) {
  const text = JSON.stringify(data);
  records.texts?.add(text);
  return text;
}

export function decode(_schema: unknown, text: string) {
  records.texts?.add(text);
  if (decoded.size > 500) decoded.clear();
  return decoded.get(text) ?? decoded.set(text, JSON.parse(text)).get(text);
}

export function formatOf() {
  return formatVersion;
}
