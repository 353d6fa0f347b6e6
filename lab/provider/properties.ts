import type { Properties } from "../cloud/record.js";

// How Pulumi's protocol marks a secret, and a value that a preview does not know yet.
const signatureKey = "4dabf18193072939515e22adb298388d";
const secretSignature = "1b47061264138c4ac30d75fd1eb44270";
export const unknown = "04da6b54-80e4-46f7-96ec-b56ff0331ba9";

export function secret(value: unknown): Properties {
  return { [signatureKey]: secretSignature, value };
}

function hasSecret(value: unknown): boolean {
  return JSON.stringify(value ?? null).includes(secretSignature);
}

function reveal(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(reveal);
  if (typeof value !== "object" || value === null) return value;
  const object = value as Properties;
  return object[signatureKey] === secretSignature ? reveal(object.value) : plain(object);
}

/** The properties as a cloud would receive them: secrets opened, and null ones left out. */
export function plain(properties: Properties): Properties {
  const entries = Object.entries(properties).map(([key, value]) => [key, reveal(value)]);
  return Object.fromEntries(entries.filter(([, value]) => value !== null && value !== undefined));
}

/** Makes a secret of each property that holds one in `like`, or is named in `always`. */
export function conceal(properties: Properties, like: Properties, always: string[] = []): Properties {
  const isSecret = (key: string): boolean => always.includes(key) || hasSecret(like[key]);
  return Object.fromEntries(
    Object.entries(properties).map(([key, value]) => [key, isSecret(key) ? secret(value) : value]),
  );
}

export function pick(properties: Properties, keys: string[]): Properties {
  return Object.fromEntries(Object.entries(properties).filter(([key]) => keys.includes(key)));
}
