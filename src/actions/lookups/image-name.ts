export interface ImageName {
  /** As it was written, without its tag. */
  name: string;
  /** The host and port that answer the registry protocol. */
  registry: string;
  repository: string;
  tag: string;
}

const component = "[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*";
const repositoryPattern = new RegExp(`^${component}(?:/${component})*$`);
const hostPattern = /^([a-z\d]([a-z\d.-]*[a-z\d])?|\[[\da-f:]+\])(:\d+)?$/i;

/** Reads a name as Docker does. Returns nothing if it is malformed, or holds a digest, which cannot move. */
export function parseImageName(text: string): ImageName | undefined {
  const [, name = "", tag = "latest"] = /^(.*?)(?::(\w[\w.-]{0,127}))?$/.exec(text) ?? [];
  const [first = "", ...rest] = name.split("/");
  const hasHost = rest.length > 0 && (/[.:A-Z]/.test(first) || first === "localhost");
  const [host, path] = hasHost ? [first, rest.join("/")] : ["docker.io", name];
  if (!hostPattern.test(host) || !URL.canParse(`https://${host}`) || !repositoryPattern.test(path)) return undefined;
  if (host !== "docker.io" && host !== "index.docker.io") return { name, registry: host, repository: path, tag };
  return { name, registry: "registry-1.docker.io", repository: path.includes("/") ? path : `library/${path}`, tag };
}

export function isLoopback(registry: string): boolean {
  return /^(localhost|127(\.\d+){3}|\[::1\])(:\d+)?$/.test(registry);
}
