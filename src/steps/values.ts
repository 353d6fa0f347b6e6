// Between the values of a program, which hold Outputs, and plain data.
import * as pulumi from "@pulumi/pulumi";
import { hasUnknown, type Json, mapSecrets, secretKey, unknownValue } from "../core/data";
import { ChangeoverError } from "../core/errors";
import { withSecretParams } from "./secret-params";

export interface Reading {
  /** Names the value in errors. */
  what: string;
  where?: (() => string | undefined) | undefined;
  /** What stands for a resource: its ID alone, or all of its properties. */
  resources: "id" | "properties";
  /** Refuses NaN and Infinity, which are otherwise stored as text. */
  finite?: boolean | undefined;
  /** Collects the Outputs met on the way, which know the resources that the value depends on. */
  sources?: pulumi.Output<unknown>[] | undefined;
}

const originals = new WeakMap<object, () => Json | undefined>();

/**
 * Pulumi makes an object secret as a whole if any part is, and then a connection's address and user would be masked with
 * its key. `toData` reads this Output from the data that it was made of, which has each secret in its place.
 */
export function madeOf<T>(output: pulumi.Output<T>, data: () => Json | undefined): pulumi.Output<T> {
  originals.set(output, data);
  return output;
}

/** Waits for every Output in a value. Secrets come back marked, and what a preview cannot know as `unknownValue`. */
export async function toData(value: unknown, reading: Reading): Promise<Json> {
  return withSecretParams((await read(value, reading, [])) ?? null);
}

async function read(value: unknown, reading: Reading, parents: unknown[]): Promise<Json | undefined> {
  const refuse = (kind: string, fix: string): never => {
    throw new ChangeoverError(`${reading.what} holds ${kind}, which cannot be stored or compared.`, {
      fix,
      where: reading.where?.(),
    });
  };
  if (value === undefined || value === null || typeof value === "string" || typeof value === "boolean") return value;
  if (typeof value === "number") {
    if (Number.isFinite(value)) return value;
    return reading.finite ? refuse(String(value), "Return null or text in its place.") : String(value);
  }
  if (typeof value === "bigint") return String(value);
  if (typeof value !== "object")
    return refuse(`a ${typeof value}`, "Use text, numbers, booleans, arrays, objects and Outputs.");
  if (parents.includes(value)) return refuse("a cycle", "Pass only the properties that are needed.");
  const inner = (item: unknown): Promise<Json | undefined> => read(item, reading, [...parents, value]);

  if (value instanceof Promise) return inner(await value);
  if (pulumi.Output.isInstance(value)) {
    reading.sources?.push(value);
    let found: { content: unknown } | undefined;
    // `apply` skips what is unknown, and `isSecret` waits for it either way.
    const applied = value.apply((content) => {
      found = { content };
    });
    const secret = await pulumi.isSecret(applied);
    const original = secret && found ? originals.get(value)?.() : undefined;
    if (original !== undefined) return original;
    const data = found ? await inner(found.content) : unknownValue;
    return secret && data !== undefined ? { [secretKey]: data } : data;
  }
  if (pulumi.Resource.isInstance(value)) {
    if (reading.resources === "id") return inner(pulumi.CustomResource.isInstance(value) ? value.id : value.urn);
    return inner(
      Object.fromEntries(
        Object.entries(value).filter(([key, item]) => !key.startsWith("_") && pulumi.Output.isInstance(item)),
      ),
    );
  }
  if ([pulumi.asset.Asset, pulumi.asset.Archive].some((kind) => kind.isInstance(value)))
    return refuse("a Pulumi asset", "Use files(path).");
  if (value instanceof Uint8Array) return Buffer.from(value).toString("base64");
  if (value instanceof RegExp) return String(value);
  if ("toJSON" in value && typeof value.toJSON === "function") return inner(value.toJSON());
  if (Array.isArray(value) || value instanceof Set || value instanceof Map) {
    return Promise.all([...value].map(async (item) => (await inner(item)) ?? null));
  }
  const entries = await Promise.all(
    Object.entries(value).map(async ([key, item]) => [key, await inner(item)] as const),
  );
  return Object.fromEntries(entries.filter(([, item]) => item !== undefined)) as Json;
}

/** The reverse of `toData`: secrets are secret again, and unknowns unknown. */
export function toOutput<T>(data: Json | undefined): pulumi.Output<T> {
  return pulumi.output(hasUnknown(data) ? pulumi.unknown : mapSecrets(data, pulumi.secret)) as pulumi.Output<T>;
}

export function later<T>(data: Promise<Json | undefined>): pulumi.Output<T> {
  return pulumi.output(data.then((value) => toOutput(value))) as pulumi.Output<T>;
}
