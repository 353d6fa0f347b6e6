// A stored step keeps the secrets that it had when it was sealed. Those that the program has rotated since are renewed here.
import { wordPattern } from "../core/addresses";
import { hasUnknown, isRecord, type Json, mapValues, own, secretKey, stringsIn } from "../core/data";

/** Stored beside a secret that belongs to one generation. Another generation's value in its place would name the wrong thing. */
const particularKey = "changeover:particular";

/** A shorter text counts only as a whole word, since it could be part of any token by chance. */
const distinctive = 12;

function isSecret(value: Json | undefined): value is Record<string, Json> {
  return isRecord(value) && secretKey in value;
}

/** Marks each secret that holds any of a generation's own values, such as its name, addresses and passwords. */
export function markParticular(args: Json, ownValues: string[]): Json {
  const values = ownValues.map((value) => value.trim()).filter(Boolean);
  const long = values.filter((value) => value.length >= distinctive);
  const words = wordPattern(values.filter((value) => value.length < distinctive));
  const holdsOwn = (text: string): boolean => text.search(words) !== -1 || long.some((value) => text.includes(value));
  const visit = (item: Json): Json => {
    if (isSecret(item)) return stringsIn(item).some(holdsOwn) ? { ...item, [particularKey]: true } : item;
    if (Array.isArray(item)) return item.map(visit);
    return isRecord(item) ? mapValues(item, visit) : item;
  };
  return visit(args);
}

/** The stored arguments, with today's secret wherever both have one at the same path. */
export function withTodaysSecrets(stored: Json, today: Json | undefined): Json {
  if (isSecret(stored)) {
    const isUsable = isSecret(today) && !hasUnknown(today) && !(particularKey in today || particularKey in stored);
    return isUsable ? today : stored;
  }
  if (Array.isArray(stored) && Array.isArray(today))
    return stored.map((item, index) => withTodaysSecrets(item, today[index]));
  if (isRecord(stored) && isRecord(today))
    return mapValues(stored, (item, key) => withTodaysSecrets(item, own(today, key)));
  return stored;
}
