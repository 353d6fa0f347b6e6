import * as pulumi from "@pulumi/pulumi";
import { addressesIn } from "../core/addresses";
import { type Json, reveal, secretValuesIn, stringsIn } from "../core/data";
import { toData } from "../steps/values";

/** What the cloud gave a resource, and no other has: its ID, its addresses and its secrets. */
export async function ownValuesOf(resource: pulumi.Resource, props: pulumi.Inputs): Promise<string[]> {
  if (!pulumi.CustomResource.isInstance(resource)) return [];
  const chosenByCloud = Object.keys(props).filter((key) => props[key] === undefined);
  // An output that is not plain data, such as an asset, is none of those.
  const read = (key: string): Promise<Json> =>
    toData(Reflect.get(resource, key), { what: key, resources: "id" }).catch(() => null);
  const outputs = Object.fromEntries(await Promise.all(chosenByCloud.map(async (key) => [key, await read(key)])));
  const addresses = addressesIn(reveal(outputs) as Record<string, Json>, {});
  return [...stringsIn(await read("id")), ...Object.values(addresses), ...stringsIn(secretValuesIn(outputs))];
}
