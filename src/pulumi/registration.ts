import * as path from "node:path";
import { fileURLToPath } from "node:url";
import type { Json } from "../core/data";
import { providerUrn } from "../core/stack/urn";
import { fromStruct, type resource } from "./sdk";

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
  /** Set once the engine has answered. */
  id?: string | undefined;
}

const library = path.resolve(__dirname, "..");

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
    where: place && `${path.relative(root, place.file)}:${place.line}`,
  };
}
