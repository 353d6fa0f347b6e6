// How Pulumi marks secrets and unknown values, in an export and on the wire.
import { canonical, isRecord, type Json, mapValues, partsOf } from "../data";

const signatureKey = "4dabf18193072939515e22adb298388d";
const secretSignature = "1b47061264138c4ac30d75fd1eb44270";
const outputSignature = "d0e6a833031e9bbcd3f4e8bde6ca49a4";
const assetSignatures = ["c44067f5952c0a294b673a41bacd8c17", "0def7320c3a5731c473e5ecbe6d01bc7"];
const unknownOnWire = "04da6b54-80e4-46f7-96ec-b56ff0331ba9";

export function secretOnWire(value: Json): Json {
  return { [signatureKey]: secretSignature, value };
}

function mapMarked(value: Json, replace: (content: Json) => Json): Json {
  if (Array.isArray(value)) return value.map((item) => mapMarked(item, replace));
  if (!isRecord(value)) return value;
  if (value[signatureKey] !== secretSignature) return mapValues(value, (item) => mapMarked(item, replace));
  return replace(
    mapMarked(typeof value.plaintext === "string" ? JSON.parse(value.plaintext) : (value.value ?? null), replace),
  );
}

export function exportedToWire(value: Json): Json {
  return mapMarked(value, secretOnWire);
}

export function plain(value: Json): Json {
  return mapMarked(value, (content) => content);
}

/** Whether two inputs mean the same, whatever is secret and whatever notes a provider has added under keys such as `__defaults`. */
export function isSameValue(a: Json | undefined, b: Json | undefined): boolean {
  return a === b || comparable(a) === comparable(b);
}

function comparable(value: Json | undefined): string {
  const bare = (item: Json): Json => {
    if (Array.isArray(item)) return item.map(bare);
    if (!isRecord(item)) return item;
    const entries = Object.entries(item).filter(([key, inner]) => !key.startsWith("__") && inner !== null);
    return Object.fromEntries(entries.map(([key, inner]) => [key, bare(inner)]));
  };
  return typeof value === "object" ? canonical(bare(plain(value))) : (JSON.stringify(value) ?? "null");
}

/** A short mark that tells a value from its edits. It is no defence against forgery, and is stored only as a secret. */
export function checksum(value: Json | undefined): string {
  const text = comparable(value);
  let [low, high] = [0x811c9dc5, 0x9e3779b9];
  for (let index = 0; index < text.length; index++) {
    low = Math.imul(low ^ text.charCodeAt(index), 0x01000193);
    high = Math.imul(high ^ text.charCodeAt(index), 0x85ebca6b) ^ (high >>> 13);
  }
  return (low >>> 0).toString(36) + (high >>> 0).toString(36);
}

export function blinded(value: Json): Json {
  return mapMarked(value, () => "[secret]");
}

export function secretStrings(value: Json): string[] {
  const found: string[] = [];
  mapMarked(value, (content) => {
    found.push(...partsOf(content));
    return content;
  });
  return found;
}

/** A remote component's inputs, and a trigger, come wrapped with their dependencies. */
export function withoutOutputWrappers(value: Json): Json {
  if (Array.isArray(value)) return value.map(withoutOutputWrappers);
  if (!isRecord(value)) return value;
  if (value[signatureKey] !== outputSignature) return mapValues(value, withoutOutputWrappers);
  if (!("value" in value)) return unknownOnWire;
  const content = withoutOutputWrappers(value.value ?? null);
  return value.secret ? secretOnWire(content) : content;
}

export function isEmpty(value: Json | undefined): boolean {
  return value === "" || (Array.isArray(value) && value.length === 0);
}

export function isAsset(value: Json): boolean {
  return isRecord(value) && assetSignatures.includes(String(value[signatureKey]));
}

/** What the user put into one of Pulumi's own values, unless that is a secret already. Nothing for any other value. */
export function contentOnWire(value: Json): Json[] | undefined {
  if (value === unknownOnWire) return [];
  if (!isRecord(value) || !(signatureKey in value)) return undefined;
  const { [signatureKey]: signature, ...content } = value;
  if (isAsset(value)) return [content];
  return signature === outputSignature && !content.secret ? [content.value ?? null] : [];
}

export function holdsAsset(value: Json): boolean {
  return isAsset(value) || (typeof value === "object" && value !== null && Object.values(value).some(holdsAsset));
}

export function isPartlyUnknown(value: Json): boolean {
  return typeof value === "object" && value !== null
    ? Object.values(value).some(isPartlyUnknown)
    : value === unknownOnWire;
}
