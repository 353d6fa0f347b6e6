// How Pulumi marks secrets and unknown values, in an export and on the wire.
import { isRecord, type Json, mapValues, stringsIn } from "../data";

const signatureKey = "4dabf18193072939515e22adb298388d";
const secretSignature = "1b47061264138c4ac30d75fd1eb44270";
const outputSignature = "d0e6a833031e9bbcd3f4e8bde6ca49a4";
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

export function blinded(value: Json): Json {
  return mapMarked(value, () => "[secret]");
}

export function secretStrings(value: Json): string[] {
  const found: string[] = [];
  mapMarked(value, (content) => {
    found.push(...stringsIn(content));
    return content;
  });
  return found;
}

export function isPartlyUnknown(value: Json): boolean {
  if (isRecord(value) && value[signatureKey] === outputSignature && !("value" in value)) return true;
  return typeof value === "object" && value !== null
    ? Object.values(value).some(isPartlyUnknown)
    : value === unknownOnWire;
}
