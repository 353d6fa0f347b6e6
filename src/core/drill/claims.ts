// What other stacks own, in the terms by which a program could refer to it.
import { addressesIn } from "../addresses";
import type { Json } from "../data";
import { isManaged, type StoredResource } from "../stack/checkpoint";
import { labelOf } from "../stack/urn";

/** The values say who the owner is, as in `Droplet "vm" of stack prod`. */
export interface Claims {
  /** By ID or address. */
  words: Record<string, string>;
  /** By a resource's type, a space and its name in the cloud. */
  names: Record<string, string>;
}

/** The names that a resource is given in the cloud. */
export function namesIn(inputs: Record<string, Json>): string[] {
  const { name, bucket, label, identifier, metadata } = inputs;
  return [name, bucket, label, identifier, Object(metadata).name].filter((each) => typeof each === "string");
}

/** These exist only in their stack's state, so nothing else can reach them. */
const stateOnly = /^(random|tls|time|null|command|local):/;
const anywhere = /^(0\.0\.0\.0|127\.0\.0\.1|::1?)$/;

export function claimsOf(stacks: { name: string; resources: StoredResource[] }[]): Claims {
  const owned = stacks.flatMap(({ name, resources }) =>
    resources
      .filter((resource) => isManaged(resource) && !stateOnly.test(resource.type))
      .map((resource) => ({ resource, owner: `${labelOf(resource.urn)} of stack ${name}` })),
  );
  const words = owned.flatMap(({ resource: { id, inputs = {}, outputs = {} }, owner }) =>
    [id, outputs.arn, ...Object.values(addressesIn(outputs, inputs))]
      .filter((word) => typeof word === "string" && word.length > 2 && !anywhere.test(word))
      .map((word) => [word, owner]),
  );
  const names = owned.flatMap(({ resource: { type, inputs = {} }, owner }) =>
    namesIn(inputs).map((name) => [`${type} ${name}`, owner]),
  );
  return { words: Object.fromEntries(words), names: Object.fromEntries(names) };
}
