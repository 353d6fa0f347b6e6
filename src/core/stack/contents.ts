// What a generation was made of when it was sealed, and what has become of that.
import { addressesIn, type MovedAddresses } from "../addresses";
import { type Json, mapValues } from "../data";
import type { SealedResource } from "../records";
import { isManaged, type StoredResource } from "./checkpoint";
import { isTemporary } from "./temporary";
import { type Exchange, mainStep, type Registration } from "./update";
import { generationTypeOf, isProvider, nameOf, typeOf } from "./urn";
import { checksum, plain } from "./values";

type Values = Record<string, Json>;

/** Checksums of all that the program says of a resource, and that can make its provider change it. */
export function declaredIn({ inputs, trigger }: Registration): Record<string, string> {
  return mapValues(trigger === undefined ? inputs : { ...inputs, replacementTrigger: trigger }, checksum);
}

/** The resources that an update has given the generation of this type. */
export function contentsFrom({ registrations, steps }: Exchange, type: string): SealedResource[] {
  return [...registrations.values()]
    .flatMap((registration): SealedResource[] => {
      const { urn, kind, answer, inputs } = registration;
      if (kind !== "custom" || !answer || isProvider(urn) || isTemporary(urn) || generationTypeOf(urn) !== type)
        return [];
      const checked = mainStep(steps.get(urn))?.new?.inputs;
      return [
        {
          ...{ type: typeOf(urn), id: answer.id, name: nameOf(urn) },
          declared: declaredIn(registration),
          checked: checked ? mapValues(checked, checksum) : undefined,
          addresses: addressesIn(plain(answer.outputs) as Values, inputs),
        },
      ];
    })
    .sort((a, b) => (a.id + a.name < b.id + b.name ? -1 : 1));
}

/** For a seal that lists none, the resources that the checkpoint has are the best that is known. */
export function contentsOf(resources: StoredResource[]): SealedResource[] {
  return resources
    .filter((resource) => isManaged(resource) && !resource.delete)
    .map(({ urn, type, id = "", inputs = {}, outputs = {} }) => ({
      ...{ type, id, name: nameOf(urn) },
      addresses: addressesIn(plain(outputs) as Values, inputs),
    }));
}

export function sealedAs(
  contents: SealedResource[] | undefined,
  resource: StoredResource | undefined,
): SealedResource | undefined {
  const same = contents?.filter(({ type, id }) => type === resource?.type && id === resource.id) ?? [];
  // Resources that exist only in Pulumi's state may share an ID.
  return same.find(({ name }) => name === nameOf(resource?.urn ?? "")) ?? same[0];
}

/** The names of those that the stack no longer has. */
export function lostFrom(contents: SealedResource[], resources: StoredResource[]): string[] {
  const isThere = ({ type, id }: SealedResource): boolean =>
    resources.some((resource) => resource.type === type && resource.id === id && !resource.pendingReplacement);
  return contents.filter((sealed) => !isThere(sealed)).map(({ name }) => name);
}

export function movedIn(contents: SealedResource[], resources: StoredResource[]): MovedAddresses {
  const moved: MovedAddresses = {};
  for (const resource of resources) {
    for (const [key, sealed] of Object.entries(sealedAs(contents, resource)?.addresses ?? {})) {
      const today = plain(resource.outputs?.[key] ?? "");
      if (today !== sealed) moved[sealed] ||= typeof today === "string" ? today : "";
    }
  }
  return moved;
}

/** The outputs that a sealed generation's `build` gets: with the sealed addresses, unless this update has changed them. */
export function withSealedAddresses(outputs: Values, stored: StoredResource, sealed: SealedResource): Values {
  const drifted = Object.entries(sealed.addresses).filter(([key, address]) => {
    const today = plain(stored.outputs?.[key] ?? null);
    return today !== address && plain(outputs[key] ?? null) === today;
  });
  return drifted.length === 0 ? outputs : { ...outputs, ...Object.fromEntries(drifted) };
}
