// Sees every resource as it is constructed, to learn which generation it belongs to.
import * as pulumi from "@pulumi/pulumi";
import { isGenerationType, types } from "../core/stack/urn";
import { misuse } from "../steps/misuse";
import type { Build } from "./build";
import type { Group } from "./group";
import { Temporary } from "./temporary";

/** What the program has declared so far. */
export interface KnownUnits {
  readonly groups: Group[];
  readonly current: Build | undefined;
  buildOf(generation: pulumi.Resource): Build | undefined;
}

/** A resource and all its ancestors. */
type Lineage = (resource: pulumi.Resource) => pulumi.Resource[];

export function watchResources(session: KnownUnits): void {
  const owners = new WeakMap<pulumi.Resource, Build>();
  const lineages = new WeakMap<pulumi.Resource, pulumi.Resource[]>();
  const lineageOf: Lineage = (resource) => lineages.get(resource) ?? [resource];
  const ownerOf = (parent: pulumi.Resource | undefined): Build | undefined =>
    parent && (owners.get(parent) ?? session.buildOf(parent));

  pulumi.runtime.registerStackTransformation(({ resource, type, name, props, opts }) => {
    lineages.set(resource, [resource, ...(opts.parent ? lineageOf(opts.parent) : [])]);
    if (isGenerationType(type) || type === types.seal) return undefined;
    const label = `${type} "${name}"`;
    const owner = ownerOf(opts.parent);
    const building = session.current;
    if (building && owner !== building) {
      throw misuse(
        `${label} is created in the build of ${building.blueprint.unit}, but not under its generation.`,
        "Give it { parent: gen }, or move it out of the unit if it should outlive the servers.",
      );
    }
    let changed = { ...opts, ...gatedDependencies(session, resource, opts, lineageOf) };
    if (owner) {
      if ((opts as pulumi.CustomResourceOptions).import !== undefined) {
        throw misuse(
          `${label} is imported inside a unit, so every generation would claim it.`,
          "Import it outside the unit, run `up`, then move it in with `adopt: true`.",
        );
      }
      owners.set(resource, owner);
      if (!lineageOf(resource).some((above) => above instanceof Temporary)) owner.track(resource, props, label);
      const { adopt } = owner.blueprint;
      if (adopt && opts.parent === owner.generation && owner.order.number === 1)
        changed = { ...changed, aliases: [...(opts.aliases ?? []), adopt] };
    }
    return { props, opts: changed };
  });
}

/** Depending on a unit, or on a component around one, means waiting for its gate and not just for its unverified resources. */
function gatedDependencies(
  { groups }: KnownUnits,
  dependent: pulumi.Resource,
  { dependsOn }: pulumi.ResourceOptions,
  lineageOf: Lineage,
): pulumi.ResourceOptions {
  const list = [dependsOn ?? []].flat() as pulumi.Resource[];
  // What is inside a component cannot wait for all of it.
  const outside = list.filter((item) => !lineageOf(dependent).includes(item));
  const gated = groups.filter(
    ({ resource }) => list.includes(resource) || outside.some((item) => lineageOf(resource).includes(item)),
  );
  if (gated.length === 0) return {};
  const others = list.filter((item) => !gated.some(({ resource }) => resource === item));
  const resources = Promise.all(gated.map(({ seals }) => seals)).then((seals) => [...others, ...seals.flat()]);
  return { dependsOn: resources };
}
