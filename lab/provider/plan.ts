import { randomBytes } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import type { Properties } from "../cloud/record.js";
import type { Kind } from "../resources/kind.js";
import { conceal, plain, unknown } from "./properties.js";

/** Check: the inputs that the provider will work with, and what is wrong with them. */
export function check(
  kind: Kind,
  label: string,
  olds: Properties,
  news: Properties,
  seed: Uint8Array,
): { inputs: Properties; failures: [property: string, reason: string][] } {
  const given = plain(news);
  const failures: [string, string][] = [];
  for (const key of new Set([...Object.keys(kind.inputs), ...Object.keys(given)])) {
    const [input, value] = [kind.inputs[key], given[key]];
    if (!input) failures.push([key, `the lab's ${kind.type} has no input "${key}"`]);
    else if (value === undefined) {
      if (input.required) failures.push([key, `"${key}" is required`]);
    } else if (value !== unknown && ![Array.isArray(value) ? "array" : typeof value, "any"].includes(input.type)) {
      failures.push([key, `"${key}" must be of type ${input.type}`]);
    }
  }
  const rewritten = Object.entries(kind.rewrite?.(given) ?? {}).filter(([key]) => given[key] !== unknown);
  const inputs = { ...news, ...conceal(Object.fromEntries(rewritten), news) };
  if (kind.autoName && given.name === undefined) {
    const suffix = Buffer.from(seed.length > 0 ? seed : randomBytes(4)).toString("hex");
    inputs.name = olds.name ?? `${label}-${suffix.slice(0, 7)}`;
  }
  return { inputs, failures };
}

/** The inputs to aim for: the program's, but the present value of each that is ignored or left to the cloud. */
export function goal(kind: Kind, present: Properties, news: Properties, ignoreChanges: string[]): Properties {
  // For a path into a property, the engine has already put the old value into `news`.
  const keeps = (key: string): boolean =>
    ignoreChanges.includes(key) || (kind.inputs[key]?.computed === true && news[key] === undefined);
  return plain(Object.fromEntries(Object.keys(kind.inputs).map((key) => [key, keeps(key) ? present[key] : news[key]])));
}

/** Diff: the inputs that differ from the stored state. Like a real provider's, it does not look at the cloud. */
export function changedKeys(kind: Kind, state: Properties, wanted: Properties, ignoreChanges: string[]): string[] {
  const restless = kind.restless?.(wanted).filter((key) => !ignoreChanges.includes(key)) ?? [];
  return Object.keys(kind.inputs).filter(
    (key) => restless.includes(key) || !isDeepStrictEqual(state[key], wanted[key]),
  );
}

/** The outputs for a preview. An update, which passes its `state`, knows those that it cannot change. */
export function foresee(kind: Kind, inputs: Properties, state: Properties = {}): Properties {
  const outputs = kind.outputs.map((key) => [
    key,
    kind.unstableOutputs?.includes(key) ? unknown : (state[key] ?? unknown),
  ]);
  return { ...inputs, ...Object.fromEntries(outputs) };
}
