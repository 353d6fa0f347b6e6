export type Json = null | boolean | number | string | Json[] | { [key: string]: Json };

/** In stored data, `{ [secretKey]: value }` is a value that must become a secret Output again. */
export const secretKey = "changeover:secret";

/** Stands for a value that a preview cannot know. Never stored. */
export const unknownValue = "changeover:unknown:7c1f0e6a";

export function isRecord(value: unknown): value is Record<string, Json> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

export function mapValues<From, To>(
  record: Record<string, From>,
  map: (value: From, key: string) => To,
): Record<string, To> {
  // A copy has every key as its own already, so that assigning to "__proto__" is safe too.
  const mapped: Record<string, unknown> = { ...record };
  for (const key of Object.keys(mapped)) mapped[key] = map(record[key] as From, key);
  return mapped as Record<string, To>;
}

/** Looks up a key that a user chose, so that "constructor" finds nothing. */
export function own<T>(record: Record<string, T> | undefined, key: string): T | undefined {
  return record && Object.hasOwn(record, key) ? record[key] : undefined;
}

/** Rebuilds a value, with `replace` applied to the content of each secret. */
export function mapSecrets(value: Json | undefined, replace: (content: unknown) => unknown): unknown {
  if (Array.isArray(value)) return value.map((item) => mapSecrets(item, replace));
  if (!isRecord(value)) return value;
  if (secretKey in value) return replace(mapSecrets(value[secretKey], replace));
  return mapValues(value, (item) => mapSecrets(item, replace));
}

export function reveal(value: Json | undefined): unknown {
  return mapSecrets(value, (content) => content);
}

export function stringsIn(value: unknown): string[] {
  if (typeof value === "string") return [value];
  return typeof value === "object" && value !== null ? Object.values(value).flatMap(stringsIn) : [];
}

/** Keys that name a field, and so give nothing away. Masked, they would hide ordinary words in every log. */
const fieldNames = new Set(
  `access account address agent api args auth body bucket bytes ca cert certificate changed client cloud code command
  config connect connection content credentials data database db domain email endpoint env errors failed file files host
  hostname id ignored init jump key keys kind login mode name no options pass passed passphrase password path pem pin
  port private project public region script secret secrets server skipped status stdout timeout token tokens truncated
  type uri url user username value version`.split(/\s+/),
);

/** Such as "password", "privateKey" or "DB_HOST". */
function isFieldName(key: string): boolean {
  return key.split(/[_.-]|(?<=[a-z])(?=[A-Z])/).every((word) => fieldNames.has(word.toLowerCase()));
}

function keysIn(value: unknown): string[] {
  if (typeof value !== "object" || value === null) return [];
  const keys = Array.isArray(value) ? [] : Object.keys(value).filter((key) => !isFieldName(key));
  return [...keys, ...Object.values(value).flatMap(keysIn)];
}

function leavesIn(value: unknown): string[] {
  if (typeof value === "string" || typeof value === "number") return [String(value)];
  return typeof value === "object" && value !== null ? Object.values(value).flatMap(leavesIn) : [];
}

/** All of a secret value that must be masked: its texts, its numbers and its keys. */
export function partsOf(secret: unknown): string[] {
  return [...leavesIn(secret), ...keysIn(secret)];
}

/** The content of each secret in a value. */
export function secretValuesIn(value: Json | undefined): unknown[] {
  if (typeof value !== "object" || value === null) return [];
  return isRecord(value) && secretKey in value ? [reveal(value)] : Object.values(value).flatMap(secretValuesIn);
}

export function secretsIn(value: Json | undefined): string[] {
  return partsOf(secretValuesIn(value));
}

export function secretKeysIn(value: Json | undefined): string[] {
  return keysIn(secretValuesIn(value));
}

export function hasUnknown(value: unknown): boolean {
  return stringsIn(value).some((text) => text.includes(unknownValue));
}

/** JSON with sorted keys: equal values give equal text. */
export function canonical(value: unknown): string {
  const sorted = (_: string, item: unknown): unknown =>
    isRecord(item) ? Object.fromEntries(Object.entries(item).sort(([a], [b]) => (a < b ? -1 : 1))) : item;
  return JSON.stringify(value, sorted) ?? "null";
}
