// The OCI distribution protocol, as far as it takes to resolve a tag.
import { createHash } from "node:crypto";
import { basic, bytesOf, type Login, type LookupContext, type Response, request } from "./fetch";
import { type ImageName, isLoopback } from "./image-name";

export interface ImageOptions {
  /** Such as "linux/amd64" or "linux/arm/v7". Of a multi-platform image, only this one's changes then count. */
  platform?: string;
  credentials?: Login;
  /** Speaks plain HTTP. A registry on a loopback address gets that by default. */
  insecure?: boolean;
}

interface Index {
  manifests?: { digest: string; platform?: { os: string; architecture: string; variant?: string } }[];
}

const accept = [
  "application/vnd.oci.image.index.v1+json",
  "application/vnd.oci.image.manifest.v1+json",
  "application/vnd.docker.distribution.manifest.list.v2+json",
  "application/vnd.docker.distribution.manifest.v2+json",
].join(", ");

const digestPattern = /^sha(256:[\da-f]{64}|512:[\da-f]{128})$/;
const mostBytes = 4 * 1024 * 1024;

/** By manifest URL: the last index seen. Docker Hub counts each GET of a manifest against a limit, and no HEAD. */
const indexes = new Map<string, { digest: string; index: Index }>();

export async function imageDigest(image: ImageName, options: ImageOptions, context: LookupContext): Promise<string> {
  const scheme = (options.insecure ?? isLoopback(image.registry)) ? "http" : "https";
  const url = new URL(`${scheme}://${image.registry}/v2/${image.repository}/manifests/${image.tag}`);
  const headers: Record<string, string> = { accept };
  let head = await request(url, { method: "HEAD", headers }, context);
  if (head.status === 401) {
    headers.authorization = await logIn(head, url, image, options.credentials, context);
    head = await request(url, { method: "HEAD", headers }, context);
  }
  check(head, options.credentials);
  const announced = head.headers.get("docker-content-digest") ?? "";
  if (!options.platform && digestPattern.test(announced)) return announced;

  let known = indexes.get(url.href);
  if (known?.digest !== announced) {
    const response = await request(url, { headers }, context);
    const body = await bytesOf(response, mostBytes);
    check(response, options.credentials);
    const index = jsonIn(body);
    if (index.schemaVersion !== 2) throw new Error("The answer is not an image's manifest. Is that a registry?");
    known = { digest: `sha256:${createHash("sha256").update(body).digest("hex")}`, index };
    indexes.set(url.href, known);
  }
  return options.platform && known.index.manifests ? choose(known.index.manifests, options.platform) : known.digest;
}

function choose(manifests: NonNullable<Index["manifests"]>, wanted: string): string {
  // A name without a variant stands for the usual one, as in containerd.
  const full = (name: string): string =>
    name
      .replace(/\/arm64$/, "$&/v8")
      .replace(/\/arm$/, "$&/v7")
      .replace(/\/amd64$/, "$&/v1");
  const names = manifests.map(({ platform }) =>
    [platform?.os, platform?.architecture, platform?.variant].filter(Boolean).join("/"),
  );
  const digest = manifests[names.findIndex((name) => full(name) === full(wanted))]?.digest ?? "";
  if (digestPattern.test(digest)) return digest;
  const real = names.filter((name) => name && name !== "unknown/unknown");
  throw new Error(`The image has no ${wanted}, only ${real.join(", ")}.`);
}

function check({ status }: Response, credentials: Login | undefined): void {
  if (status === 200) return;
  if (status === 404) throw new Error("The registry has no such image or tag.");
  if (status === 429) throw new Error("The registry's rate limit is used up.");
  if (status !== 401 && status !== 403) throw new Error(`The registry answered ${status}.`);
  throw new Error(
    credentials
      ? "The registry refused the credentials, or has no such image."
      : "The registry has no such image, or wants credentials for it.",
  );
}

/** Answers the registry's challenge, and returns the Authorization header. */
async function logIn(
  refusal: Response,
  registry: URL,
  { repository }: ImageName,
  credentials: Login | undefined,
  context: LookupContext,
): Promise<string> {
  const challenge = refusal.headers.get("www-authenticate") ?? "";
  const login = credentials && basic(credentials, context);
  if (!/^bearer /i.test(challenge)) {
    if (!login) check(refusal, credentials);
    return login ?? "";
  }
  const parameter = (name: string): string | undefined => {
    const [, quoted, bare] = new RegExp(`[ ,]${name}=(?:"([^"]*)"|([^, ]*))`, "i").exec(challenge) ?? [];
    return quoted ?? bare;
  };
  const [realm = "", service] = [parameter("realm"), parameter("service")];
  const url = URL.canParse(realm) ? new URL(realm) : undefined;
  if (!url || ![registry.protocol, "https:"].includes(url.protocol))
    throw new Error("The registry names no token server that is safe to log in to.");
  if (service) url.searchParams.set("service", service);
  url.searchParams.set("scope", parameter("scope") ?? `repository:${repository}:pull`);
  const response = await request(url, { headers: login ? { authorization: login } : {} }, context);
  const body = jsonIn(await bytesOf(response, mostBytes));
  check(response, credentials);
  const token = body.token || body.access_token;
  if (typeof token !== "string") throw new Error("The registry's token server gave no token.");
  context.mask(token);
  return `Bearer ${token}`;
}

function jsonIn(body: Buffer): Record<string, unknown> {
  try {
    return Object(JSON.parse(String(body)));
  } catch {
    return {};
  }
}
