// The OCI distribution protocol, as far as it takes to resolve a tag.
import { createHash } from "node:crypto";
import { bytesOf, type Login, type LookupContext } from "./fetch";
import type { ImageName } from "./image-name";
import { jsonIn, mostBytes, Registry } from "./registry";

export interface ImageOptions {
  /** Such as "linux/amd64" or "linux/arm/v7". Only this platform's changes then count, and an image without it is refused. */
  platform?: string;
  /** Defaults to what `docker login` has stored. */
  credentials?: Login;
  /** Speaks plain HTTP. A registry on a loopback address gets that by default. */
  insecure?: boolean;
}

interface Variant {
  digest: string;
  platform?: { os?: string; architecture?: string; variant?: string };
}

/** An index lists its variants. A single image names its platform in its configuration. */
interface Manifest {
  digest: string;
  variants?: Variant[] | undefined;
  config?: string | undefined;
}

const digestPattern = /^sha(256:[\da-f]{64}|512:[\da-f]{128})$/;

/** By tag: the last manifest seen. Docker Hub counts each GET of a manifest against a limit, and no HEAD. */
const manifests = new Map<string, Manifest>();

async function manifestAt(registry: Registry, path: string): Promise<Manifest> {
  const body = await bytesOf(await registry.ask("GET", path), mostBytes);
  const { schemaVersion, manifests: variants, config } = jsonIn(body);
  if (schemaVersion !== 2) throw new Error("The answer is not an image's manifest. Is that a registry?");
  const digest = `sha256:${createHash("sha256").update(body).digest("hex")}`;
  return { digest, variants: Array.isArray(variants) ? variants : undefined, config: Object(config).digest };
}

async function onlyVariantOf(registry: Registry, { digest, config = "" }: Manifest): Promise<Variant> {
  if (!digestPattern.test(config)) return { digest };
  const { os, architecture, variant } = jsonIn(await bytesOf(await registry.ask("GET", `blobs/${config}`), mostBytes));
  return { digest, platform: { os, architecture, variant } as NonNullable<Variant["platform"]> };
}

export async function imageDigest(image: ImageName, options: ImageOptions, context: LookupContext): Promise<string> {
  const registry = new Registry(image, options, context);
  const path = `manifests/${image.tag}`;
  const announced = (await registry.ask("HEAD", path)).headers.get("docker-content-digest") ?? "";
  if (!options.platform && digestPattern.test(announced)) return announced;

  const key = registry.base.href + path;
  const known = manifests.get(key);
  const manifest = known?.digest === announced ? known : await manifestAt(registry, path);
  manifests.set(key, manifest);
  if (!options.platform) return manifest.digest;
  manifest.variants ??= [await onlyVariantOf(registry, manifest)];
  return choose(manifest.variants, options.platform);
}

function choose(variants: Variant[], wanted: string): string {
  // A name without a variant stands for the usual one, as in containerd.
  const full = (name: string): string =>
    name
      .replace(/\/arm64$/, "$&/v8")
      .replace(/\/arm$/, "$&/v7")
      .replace(/\/amd64$/, "$&/v1");
  const names = variants.map(({ platform }) =>
    [platform?.os, platform?.architecture, platform?.variant].filter(Boolean).join("/"),
  );
  const digest = variants[names.findIndex((name) => full(name) === full(wanted))]?.digest ?? "";
  if (digestPattern.test(digest)) return digest;
  const real = names.filter((name) => name && name !== "unknown/unknown");
  throw new Error(
    real.length > 0
      ? `The image has no ${wanted}, only ${real.join(", ")}.`
      : `The image names no platform, so it cannot be shown to be for ${wanted}.`,
  );
}
