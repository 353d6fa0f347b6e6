// Between the resource monitor's messages and the core's view of them.
import * as path from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { type Json, mapValues } from "../core/data";
import type { Overrides } from "../core/scope/settled-inputs";
import { type Registration, topProperty } from "../core/stack/update";
import { providerUrn } from "../core/stack/urn";
import { withoutOutputWrappers } from "../core/stack/values";
import { withAssetDigests } from "./assets";
import type { Project } from "./project";
import { fromStruct, resource, toStruct } from "./sdk";

const library = path.resolve(__dirname, "..");
const libraryUrl = `${pathToFileURL(library).href}/`;

export function registrationOf(urn: string, request: resource.RegisterResourceRequest, project: Project): Registration {
  const { root, programFolder } = project;
  const ignored = request.getIgnorechangesList().map(topProperty);
  const given = mapValues(fromStruct(request.getObject()), (value) =>
    withAssetDigests(withoutOutputWrappers(value), programFolder),
  );
  const isIgnored = (key: string): boolean => ignored.includes(key) || ignored.includes("*");
  const trigger = withoutOutputWrappers((request.getReplacementTrigger()?.toJavaScript() ?? null) as Json);
  const providers = [
    request.getProvider(),
    ...request
      .getProvidersMap()
      .toArray()
      .map(([, reference]) => reference),
  ];
  const reads: Registration["reads"] = {};
  request.getPropertydependenciesMap().forEach((urns, key) => {
    reads[key] = urns.getUrnsList();
  });
  const needs = [
    request.getParent(),
    request.getDeletedwith(),
    ...providers.map(providerUrn),
    ...request.getDependenciesList(),
    ...request.getReplaceWithList(),
    ...Object.values(reads).flat(),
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
    kind: request.getRemote() ? "remote" : request.getCustom() ? "custom" : "component",
    inputs: Object.fromEntries(Object.entries(given).filter(([key]) => !isIgnored(key))),
    ignored: [...ignored, ...Object.keys(given).filter(isIgnored)],
    trigger: trigger ?? undefined,
    replaceWith: request.getReplaceWithList(),
    imports: request.getImportid() !== "" || undefined,
    needs: [...new Set(needs.filter(Boolean))],
    reads,
    where: place && `${path.relative(root, place.file)}:${place.line}`,
  };
}

/**
 * Pulumi stores where each resource was declared, and a self-managed backend writes all of that again at every step.
 * The frames in changeover's own code tell a user nothing, and would be a third of the checkpoint.
 */
export function dropOwnFrames(request: resource.RegisterResourceRequest): void {
  const isTheirs = (uri = ""): boolean => uri !== "" && !uri.startsWith(libraryUrl);
  const trace = request.getStacktrace();
  trace?.setFramesList(trace.getFramesList().filter((frame) => isTheirs(frame.getPc()?.getUri())));
  if (request.getType().startsWith("changeover:")) request.clearStacktrace();
  if (!isTheirs(request.getSourceposition()?.getUri())) request.clearSourceposition();
}

export function readOf(urn: string, request: resource.ReadResourceRequest): Registration {
  const needs = [request.getParent(), providerUrn(request.getProvider()), ...request.getDependenciesList()];
  return { urn, kind: "read", inputs: {}, ignored: [], replaceWith: [], needs: needs.filter(Boolean), reads: {} };
}

/** Gives a request other inputs and dependencies than the program did. Returns all that it then depends on. */
export function amend(
  request: resource.RegisterResourceRequest,
  { needs }: Registration,
  overrides: Overrides = {},
  without: string[] = [],
): string[] {
  const entries = Object.entries(overrides);
  if (entries.length + without.length === 0) return needs;
  const isKept = (urn: string): boolean => !without.includes(urn);
  const added = entries.flatMap(([, { reads }]) => reads);
  const byProperty = request.getPropertydependenciesMap();
  byProperty.forEach((urns) => void urns.setUrnsList(urns.getUrnsList().filter(isKept)));
  const inputs = fromStruct(request.getObject());
  for (const [key, { value, reads }] of entries) {
    if (value === undefined) delete inputs[key];
    else inputs[key] = value;
    byProperty.set(key, new resource.RegisterResourceRequest.PropertyDependencies().setUrnsList(reads));
  }
  request.setObject(toStruct(inputs));
  request.setDependenciesList([...new Set([...request.getDependenciesList().filter(isKept), ...added])]);
  return [...needs.filter(isKept), ...added];
}
