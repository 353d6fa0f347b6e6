// The checkpoint as a refresh would leave it, from the steps of a refresh that stored nothing.
import { type Json, mapValues } from "../data";
import { Checkpoint, isManaged, type StoredResource } from "./checkpoint";
import type { EngineStep } from "./update";
import { isSameValue } from "./values";

type Values = Record<string, Json>;

/** Events hide secrets and the text of assets, so only what they show to have changed is taken from them. */
function merged(stored: Values = {}, before?: Values | null, after?: Values | null): Values {
  const changed = (key: string): boolean => !isSameValue(before?.[key], after?.[key]);
  const all = mapValues({ ...stored, ...after }, (_, key) => (changed(key) ? after?.[key] : stored[key]));
  return Object.fromEntries(Object.entries(all).filter((entry): entry is [string, Json] => entry[1] !== undefined));
}

export function refreshedBy(checkpoint: Checkpoint, steps: EngineStep[]): Checkpoint {
  const byId = new Map(steps.map((step) => [`${step.urn} ${step.old?.id}`, step]));
  const resources = checkpoint.resources.flatMap((resource): StoredResource[] => {
    const step = byId.get(`${resource.urn} ${resource.id}`);
    if (!step || !isManaged(resource)) return [resource];
    if (!step.new) return [];
    const { old, new: read } = step;
    return [
      {
        ...resource,
        inputs: merged(resource.inputs, old?.inputs, read.inputs),
        outputs: merged(resource.outputs, old?.outputs, read.outputs),
      },
    ];
  });
  return new Checkpoint(resources, checkpoint.pending);
}
