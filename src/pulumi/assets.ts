// The program sends an asset as a path, and the engine reads it later. A digest of its content shows that it has changed.
import { createHash, type Hash } from "node:crypto";
import { readdirSync, readFileSync, statSync } from "node:fs";
import * as path from "node:path";
import { isRecord, type Json, mapValues } from "../core/data";
import { isAsset } from "../core/stack/values";

function add(hash: Hash, location: string): Hash {
  const stats = statSync(location, { throwIfNoEntry: false });
  if (stats?.isFile()) return hash.update(readFileSync(location));
  const entries = stats?.isDirectory() ? readdirSync(location, { withFileTypes: true }) : [];
  for (const entry of entries.sort((a, b) => (a.name < b.name ? -1 : 1))) {
    const inner = path.join(location, entry.name);
    // As in Pulumi's archives, a link to a folder is left out.
    if (!entry.isSymbolicLink() || statSync(inner, { throwIfNoEntry: false })?.isFile())
      add(hash.update(`\0${entry.name}\0`), inner);
  }
  return hash;
}

/** Replaces each asset's path, which differs between checkouts, with a digest. */
export function withAssetDigests(value: Json, folder: string): Json {
  if (Array.isArray(value)) return value.map((item) => withAssetDigests(item, folder));
  if (!isRecord(value)) return value;
  const { path: location, ...rest } = value;
  if (!isAsset(value) || typeof location !== "string")
    return mapValues(value, (item) => withAssetDigests(item, folder));
  return { ...rest, digest: add(createHash("sha256"), path.resolve(folder, location)).digest("hex") };
}
