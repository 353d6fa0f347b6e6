// Requests to an image registry, with the login that it asks for.
import { messageOf } from "../../core/errors";
import { dockerLogin, type RegistryLogin } from "./docker-config";
import { basic, bytesOf, type Login, type LookupContext, patientRequest, type Response } from "./fetch";
import { type ImageName, isLoopback } from "./image-name";

const accept = [
  "application/vnd.oci.image.index.v1+json",
  "application/vnd.oci.image.manifest.v1+json",
  "application/vnd.docker.distribution.manifest.list.v2+json",
  "application/vnd.docker.distribution.manifest.v2+json",
].join(", ");

export const mostBytes: number = 4 * 1024 * 1024;

type Challenges = Map<string, Map<string, string>>;

/** By scheme: its parameters. Several WWW-Authenticate headers arrive as one, joined by commas. */
function challengesIn(header: string): Challenges {
  const challenges: Challenges = new Map();
  let parameters = new Map<string, string>();
  for (const [, word = "", quoted, plain] of header.matchAll(
    /([^\s,=]+)(?:\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]*)))?/g,
  )) {
    const value = quoted?.replace(/\\(.)/g, "$1") ?? plain;
    if (value === undefined) {
      parameters = new Map();
      if (!challenges.has(word.toLowerCase())) challenges.set(word.toLowerCase(), parameters);
    } else parameters.set(word.toLowerCase(), value);
  }
  return challenges;
}

export function jsonIn(body: Buffer): Record<string, unknown> {
  try {
    return Object(JSON.parse(String(body)));
  } catch {
    return {};
  }
}

function isRefusal({ status }: Response): boolean {
  return status === 401 || status === 403;
}

/** One look-up's requests for one repository. */
export class Registry {
  readonly base: URL;
  private readonly context: LookupContext;
  private authorization: string | undefined;
  private login: RegistryLogin | undefined;
  /** Why Docker's stored login could not be read. A public image does without. */
  private loginFault = "";

  constructor(
    private readonly image: ImageName,
    private readonly options: { credentials?: Login; insecure?: boolean },
    context: LookupContext,
  ) {
    const scheme = (options.insecure ?? isLoopback(image.registry)) ? "http" : "https";
    this.base = new URL(`${scheme}://${image.registry}/v2/${image.repository}/`);
    // Docker sends nothing for this machine through a proxy.
    this.context = { signal: context.signal, mask: (secret) => context.mask(secret), isDirect: isLoopback };
  }

  /** Throws unless the answer is 200. */
  async ask(method: "HEAD" | "GET", path: string): Promise<Response> {
    const send = async (): Promise<Response> => {
      const headers = { accept, ...(this.authorization && { authorization: this.authorization }) };
      const answer = await patientRequest(new URL(path, this.base), { method, headers }, this.context);
      if (answer.status !== 200) await answer.body?.cancel();
      return answer;
    };
    let response = await send();
    if (response.status === 401) {
      const challenges = challengesIn(response.headers.get("www-authenticate") ?? "");
      for await (const authorization of this.answersTo(challenges)) {
        this.authorization = authorization;
        response = await send();
        if (!isRefusal(response)) break;
      }
    }
    this.check(response);
    return response;
  }

  private check(response: Response): void {
    const { status } = response;
    if (status === 200) return;
    if (status === 404) throw new Error("The registry has no such image or tag.");
    if (status === 429) throw new Error("The registry's rate limit is used up.");
    if (!isRefusal(response)) throw new Error(`The registry answered ${status}.`);
    const whose = this.options.credentials ? "the credentials" : "the login that `docker login` stored";
    throw new Error(
      this.login
        ? `The registry refused ${whose}, or has no such image.`
        : `The registry has no such image, or wants credentials for it.${this.loginFault}`,
    );
  }

  /** The Authorization headers to try, best first. */
  private async *answersTo(challenges: Challenges): AsyncGenerator<string> {
    const { options, context } = this;
    this.login ??=
      options.credentials ??
      (await dockerLogin(this.image.registry, context).catch((error) => {
        context.signal.throwIfAborted();
        this.loginFault = ` Docker's login cannot be read. ${messageOf(error)}`;
        return undefined;
      }));
    const { login } = this;
    const bearer = challenges.get("bearer");
    const token = bearer && (await this.tokenFor(bearer, login));
    if (token) yield `Bearer ${token}`;
    if (login && "password" in login && (challenges.has("basic") || !bearer)) yield basic(login, context);
    // A stored login that has expired must not hide a public image.
    const anonymous = bearer && login && !options.credentials && (await this.tokenFor(bearer, undefined));
    if (anonymous) yield `Bearer ${anonymous}`;
  }

  /** Returns nothing if the token server refuses the login. */
  private async tokenFor(
    challenge: Map<string, string>,
    login: RegistryLogin | undefined,
  ): Promise<string | undefined> {
    const { context } = this;
    if (login && "registryToken" in login) {
      context.mask(login.registryToken);
      return login.registryToken;
    }
    const realm = challenge.get("realm") ?? "";
    const url = URL.canParse(realm) ? new URL(realm) : undefined;
    if (!url || ![this.base.protocol, "https:"].includes(url.protocol))
      throw new Error("The registry names no token server that is safe to log in to.");
    const service = challenge.get("service");
    const scope = challenge.get("scope") ?? `repository:${this.image.repository}:pull`;
    const query = { ...(service && { service }), scope };
    let response: Response;
    if (login && "identityToken" in login) {
      context.mask(login.identityToken);
      const form = {
        ...query,
        grant_type: "refresh_token",
        client_id: "changeover",
        refresh_token: login.identityToken,
      };
      const body = new URLSearchParams(form);
      response = await patientRequest(url, { method: "POST", body, redirect: "manual" }, context);
    } else {
      for (const [name, value] of Object.entries(query)) url.searchParams.set(name, value);
      response = await patientRequest(url, { headers: login ? { authorization: basic(login, context) } : {} }, context);
    }
    const body = jsonIn(await bytesOf(response, mostBytes));
    if (isRefusal(response) || response.status === 400) return undefined;
    this.check(response);
    const token = body.token || body.access_token;
    if (typeof token !== "string") throw new Error("The registry's token server gave no token.");
    context.mask(token);
    return token;
  }
}
