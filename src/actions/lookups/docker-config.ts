// The login that `docker login` has stored for a registry.
import { existsSync, readFileSync } from "node:fs";
import { homedir } from "node:os";
import * as path from "node:path";
import { legacyHookDecode } from "@exodus/bytes/encoding-lite.js";
import { own } from "../../core/data";
import { run } from "../process";
import type { Login, LookupContext } from "./fetch";

/** An `identityToken` is traded for a token, and a `registryToken` is one. */
export type RegistryLogin = Login | { identityToken: string } | { registryToken: string };

interface Config {
  auths?: Record<string, Partial<Record<"auth" | "username" | "password" | "identitytoken" | "registrytoken", string>>>;
  credHelpers?: Record<string, string>;
  credsStore?: string;
}

/** Docker keeps Docker Hub's login under this name. */
const hub = "https://index.docker.io/v1/";

/** A key of `auths` may be a whole URL. */
function hostOf(key: string): string {
  return key.replace(/^https?:\/\/|\/.*/g, "").replace(/^(registry-1\.)?docker\.io$/, "index.docker.io");
}

function parsed<T>(text: string, what: string): T {
  try {
    return Object(JSON.parse(text.trim() || "{}"));
  } catch {
    // The parser's own message quotes the text, which holds passwords.
    throw new Error(`${what} is not valid JSON.`);
  }
}

function storedIn({ auths }: Config, server: string): RegistryLogin | undefined {
  const entry = own(auths, server) ?? Object.entries(auths ?? {}).find(([key]) => hostOf(key) === hostOf(server))?.[1];
  if (entry?.identitytoken) return { identityToken: entry.identitytoken };
  if (entry?.registrytoken) return { registryToken: entry.registrytoken };
  const [, username = entry?.username, password = entry?.password] =
    /^([^:]*):(.*)$/s.exec(Buffer.from(entry?.auth ?? "", "base64").toString()) ?? [];
  return username && password ? { username, password } : undefined;
}

async function fromHelper(helper: string, server: string, signal: AbortSignal): Promise<RegistryLogin | undefined> {
  const program = `docker-credential-${helper}`;
  let [answer, complaint] = ["", ""];
  const status = await run(
    { argv: [program, "get"], stdout: (chunk) => (answer += chunk), stderr: (chunk) => (complaint += chunk) },
    signal,
    ({ child }) => child.stdin.end(server),
  );
  if (status !== 0 && answer.includes("credentials not found")) return undefined;
  if (status !== 0) throw new Error(`${program} failed: ${(complaint || answer).trim().slice(0, 300)}`);
  const { Username, Secret } = parsed<{ Username?: string; Secret?: string }>(answer, `The answer of ${program}`);
  if (!Secret) return undefined;
  return Username === "<token>" ? { identityToken: Secret } : { username: Username ?? "", password: Secret };
}

export async function dockerLogin(registry: string, { signal }: LookupContext): Promise<RegistryLogin | undefined> {
  const { DOCKER_AUTH_CONFIG: given = "", DOCKER_CONFIG: folder } = process.env;
  const server = registry === "registry-1.docker.io" ? hub : registry;
  const fromEnvironment = storedIn(parsed(given, "DOCKER_AUTH_CONFIG"), server);
  const file = path.join(folder || path.join(homedir(), ".docker"), "config.json");
  if (fromEnvironment || !existsSync(file)) return fromEnvironment;
  const config = parsed<Config>(legacyHookDecode(readFileSync(file)), file);
  const helper = own(config.credHelpers, server) ?? config.credsStore;
  return (helper ? await fromHelper(helper, server, signal) : undefined) ?? storedIn(config, server);
}
