import type { Checkpoint } from "./checkpoint";
import { isProvider, nameOf } from "./urn";

/** A create that was cut short. The cloud may have finished it without Pulumi learning its ID. */
export interface Leak {
  urn: string;
  type: string;
  /** Its name in the cloud, where its inputs have one. */
  name: string;
}

export function leaksIn({ pending }: Checkpoint): Leak[] {
  return pending
    .filter(({ type, resource }) => type === "creating" && resource.custom && !isProvider(resource.urn))
    .map(({ resource: { urn, type, inputs } }) => {
      const name = [inputs?.name, inputs?.label, Object(inputs?.tags).Name].find((value) => typeof value === "string");
      return { urn, type, name: name ?? nameOf(urn) };
    });
}

export function leakWarning({ type, name }: Leak): string {
  return `${type} "${name}" may exist in the cloud, unrecorded: a run was killed while creating it. Delete it there if it does, then run \`pulumi refresh --clear-pending-creates\`.`;
}
