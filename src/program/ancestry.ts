// Sees every resource as it is constructed, to learn which generation it belongs to.
import * as pulumi from "@pulumi/pulumi";
import type { Build } from "./build";
import { misuse } from "./location";
import { isGenerationType, types } from "./protocol";
import type { Session } from "./session";

export function watchResources(session: Session): void {
  const owners = new WeakMap<pulumi.Resource, Build>();
  const ownerOf = (parent: pulumi.Resource | undefined): Build | undefined =>
    parent && (owners.get(parent) ?? session.buildOf(parent));

  pulumi.runtime.registerStackTransformation(({ resource, type, name, props, opts }) => {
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
    let changed = { ...opts, ...gatedDependencies(session, opts) };
    if (owner) {
      if ((opts as pulumi.CustomResourceOptions).import !== undefined) {
        throw misuse(
          `${label} is imported inside a unit, so every generation would claim it.`,
          "Import it outside the unit, run `up`, then move it in with `adopt: true`.",
        );
      }
      owners.set(resource, owner);
      owner.track(resource, label);
      const { adopt } = owner.blueprint;
      if (adopt && opts.parent === owner.generation && owner.order.number === 1)
        changed = { ...changed, aliases: [...(opts.aliases ?? []), adopt] };
    }
    return { props, opts: changed };
  });
}

/** Depending on a unit means waiting for its gate, not for its unverified resources. */
function gatedDependencies(session: Session, { dependsOn }: pulumi.ResourceOptions): pulumi.ResourceOptions {
  const list: unknown[] = [dependsOn ?? []].flat();
  const groups = list.map((item) => session.groups.find(({ resource }) => resource === item));
  if (!groups.some(Boolean)) return {};
  const resolved = Promise.all(list.map((item, index) => groups[index]?.seals ?? [item]));
  const resources = resolved.then((lists) => lists.flat() as pulumi.Resource[]);
  return { dependsOn: resources };
}
