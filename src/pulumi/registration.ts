import * as path from "node:path";
import { fileURLToPath } from "node:url";
import { type Json, stringsIn } from "../core/data";
import { fromStruct, type resource } from "./sdk";
import { providerUrn } from "./urn";

/** A resource as the program declared it. */
export interface Registration {
  urn: string;
  /** A provider manages it, or builds its children. */
  managed: boolean;
  /** Its inputs, without those that `ignoreChanges` names in whole or in part. */
  inputs: Record<string, Json>;
  /** What it depends on, its parent and provider included. */
  needs: string[];
  /** The resources whose outputs are among its inputs. */
  reads: string[];
  /** "index.ts:12" */
  where: string | undefined;
  /** The options that are stored with it. Absent if it has some that cannot be compared with the checkpoint. */
  options?: { protect: boolean; retainOnDelete: boolean; lasting: string[][] } | undefined;
  /** What a component, or the stack, registered as its outputs. */
  outputs?: Record<string, Json> | undefined;
  /** Set once the engine has answered. */
  id?: string | undefined;
}

const library = path.resolve(__dirname, "..");

function optionsOf(request: resource.RegisterResourceRequest): Registration["options"] {
  const isSet = (value: object | undefined): boolean => stringsIn(value).some((text) => text !== "");
  const opaque = [
    request.getCustomtimeouts()?.toObject(),
    request.getHooks()?.toObject(),
    request.getReplaceWithList(),
  ];
  if (opaque.some(isSet) || request.getRemote() || request.getTransformsList().length > 0) return undefined;
  return {
    protect: request.getProtect() ?? false,
    retainOnDelete: request.getRetainondelete() ?? false,
    lasting: [request.getAdditionalsecretoutputsList().toSorted(), request.getIgnorechangesList().toSorted()],
  };
}

export function registrationOf(urn: string, request: resource.RegisterResourceRequest, root: string): Registration {
  const ignored = request
    .getIgnorechangesList()
    .map((property) => /^(?:\["(.*?)"\]|[^.[]*)/.exec(property))
    .map((match) => match?.[1] ?? match?.[0]);
  const inputs = Object.entries(fromStruct(request.getObject())).filter(
    ([key]) => !ignored.includes(key) && !ignored.includes("*"),
  );
  const providers = [
    request.getProvider(),
    ...request
      .getProvidersMap()
      .toArray()
      .map(([, reference]) => reference),
  ];
  const byProperty: string[] = [];
  request.getPropertydependenciesMap().forEach((urns) => void byProperty.push(...urns.getUrnsList()));
  const needs = [
    request.getParent(),
    request.getDeletedwith(),
    ...providers.map(providerUrn),
    ...request.getDependenciesList(),
    ...byProperty,
  ];
  const frames = [
    request.getSourceposition(),
    ...(request.getStacktrace()?.getFramesList() ?? []).map((frame) => frame.getPc()),
  ];
  const places = frames.flatMap((frame) =>
    frame?.getUri().startsWith("file:") ? [{ file: fileURLToPath(frame.getUri()), line: frame.getLine() }] : [],
  );
  const place = places.find(
    ({ file }) => file.startsWith(root) && !file.includes("node_modules") && !file.startsWith(library),
  );
  return {
    urn,
    managed: request.getCustom() || request.getRemote(),
    inputs: Object.fromEntries(inputs),
    needs: [...new Set(needs.filter(Boolean))],
    reads: byProperty,
    options: optionsOf(request),
    where: place && `${path.relative(root, place.file)}:${place.line}`,
  };
}
