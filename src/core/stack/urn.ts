// URNs, and the types that changeover puts in them. Those types are part of the stored format.

export const types = {
  unit: "changeover:index:Unit",
  fleet: "changeover:index:Fleet",
  seal: "changeover:index:Verified",
  ledger: "changeover:index:Ledger",
} as const;

export function isGenerationType(type: string): boolean {
  return /^changeover:[^:]+:Generation\d+$/.test(type);
}

/** Safe inside a type and a `--target`, where `:`, `$` and `*` have meanings. */
export function encodeName(slot: string): string {
  return slot.replace(/[^A-Za-z0-9-]/g, (character) => `_${character.charCodeAt(0).toString(16)}_`);
}

/** A URN holds its parents' types and not their names, so the type is what keeps two generations apart. */
export function generationType(slot: string, number: number): string {
  return `changeover:${encodeName(slot)}:Generation${number}`;
}

export const rootType = "pulumi:pulumi:Stack";

interface Parts {
  chain: string;
  type: string;
  name: string;
  generationType: string | undefined;
}

/** Every decision asks about each URN many times. */
const parsed = new Map<string, Parts>();

function partsOf(urn: string): Parts {
  let parts = parsed.get(urn);
  if (!parts) {
    const [, , chain = "", ...name] = urn.split("::");
    const all = chain.split("$");
    parts = { chain, type: all.at(-1) ?? "", name: name.join("::"), generationType: all.find(isGenerationType) };
    if (parsed.size > 50_000) parsed.clear();
    parsed.set(urn, parts);
  }
  return parts;
}

/** The types of a resource's ancestors and its own, joined by `$`. */
export function chainOf(urn: string): string {
  return partsOf(urn).chain;
}

export function typeOf(urn: string): string {
  return partsOf(urn).type;
}

export function nameOf(urn: string): string {
  return partsOf(urn).name;
}

export function urnOf(stack: string, project: string, parent: string, type: string, name: string): string {
  const above = parent === "" || chainOf(parent) === rootType ? "" : `${chainOf(parent)}$`;
  return `urn:pulumi:${stack}::${project}::${above}${type}::${name}`;
}

/** The type of the generation that a resource is or is under. It identifies the generation within a stack. */
export function generationTypeOf(urn: string): string | undefined {
  return partsOf(urn).generationType;
}

/** It is outside every generation. */
export function isPlain(urn: string): boolean {
  return generationTypeOf(urn) === undefined;
}

/** A URN without its stack and project, which a rename of the stack changes. */
export function relativeUrn(urn: string): string {
  return urn.split("::").slice(2).join("::");
}

/** The component of a unit or a fleet. */
export function isUnit(urn: string): boolean {
  return typeOf(urn) === types.unit || typeOf(urn) === types.fleet;
}

export function isProvider(urn: string): boolean {
  return typeOf(urn).startsWith("pulumi:providers:");
}

export function isDefaultProvider(urn: string): boolean {
  return isProvider(urn) && nameOf(urn).startsWith("default");
}

/** Resources that only keep books: changeover's own, providers and the stack. Plans do not show them. */
export function isBookkeeping(urn: string): boolean {
  return /^changeover:/.test(typeOf(urn)) || isDefaultProvider(urn) || typeOf(urn) === rootType;
}

/** A provider reference is the provider's URN, then `::` and its ID. */
export function providerUrn(reference: string): string {
  return reference.slice(0, Math.max(0, reference.lastIndexOf("::")));
}

export function labelOf(urn: string): string {
  return `${typeOf(urn)} "${nameOf(urn)}"`;
}
