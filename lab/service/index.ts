// A stand-in for Pulumi Cloud, with the routes that the CLI's own client uses. The user is alice, a member of acme.
import { once } from "node:events";
import { createServer, type IncomingMessage, type Server } from "node:http";
import type { AddressInfo } from "node:net";
import { buffer } from "node:stream/consumers";
import { gunzipSync } from "node:zlib";
import type { Deployment, JournalEntry } from "./replay.js";
import { type HostedStack, type HostedUpdate, Refusal, Updates } from "./updates.js";

const user = "alice";
const accessToken = "lab-access-token";

/** The CLI takes for granted that a lease lasts five minutes. */
const lease = 300_000;

interface Body {
  stackName: string;
  newName: string;
  status: "succeeded" | "failed";
  options?: { dryRun?: boolean };
  journalVersion?: number;
  deployment: Deployment;
  entries: JournalEntry[];
  plaintext: string;
  plaintexts: string[];
  ciphertext: string;
  ciphertexts: string[];
}

interface Call {
  method: string;
  token: string;
  body: Body;
  text: string;
}

/** It only makes a secret unreadable to a search of the state. Each side is base64, and this is its own inverse. */
const cipher = (text: string): string =>
  Buffer.from(Buffer.from(text, "base64").map((byte) => byte ^ 0x5a)).toString("base64");

const describe = ({ orgName, projectName, stackName, latest }: HostedStack): object => ({
  orgName,
  projectName,
  stackName,
  activeUpdate: latest?.id ?? "",
});

export class Service {
  readonly updates = new Updates(user);
  /** By "organization/project/stack". */
  readonly stacks = new Map<string, HostedStack>();
  /** By name: the variables of each ESC environment. All are secret. */
  readonly environments = new Map<string, Record<string, string>>();
  private readonly opened: Record<string, string>[] = [];
  private readonly server: Server = createServer(async (request, response) => {
    const [code, answer] = await this.answer(request).then(
      (result) => [200, result] as const,
      ({ code = 500, message }) => [Number(code) || 500, { code, message }] as const,
    );
    response.writeHead(code, { "content-type": "application/json" }).end(JSON.stringify(answer));
  });

  static async start(): Promise<Service> {
    const service = new Service();
    await once(service.server.listen(0, "127.0.0.1"), "listening");
    return service;
  }

  /** What logs Pulumi in to it. */
  get env(): Record<string, string | undefined> {
    return {
      PULUMI_BACKEND_URL: `http://127.0.0.1:${(this.server.address() as AddressInfo).port}`,
      PULUMI_ACCESS_TOKEN: accessToken,
      PULUMI_CONFIG_PASSPHRASE: undefined,
    };
  }

  stop(): void {
    this.server.close();
    this.server.closeAllConnections();
  }

  /** Another stack takes the account's one update. Throws if that is taken. Returns the function that ends the update. */
  occupy(): () => void {
    const update = this.updates.create(this.newStack(user, "other", "dev"), false);
    this.updates.start(update, lease);
    return () => void Object.assign(update, { status: "succeeded" });
  }

  /** As if five minutes had passed with no word from the CLI. */
  endLeases(): void {
    for (const update of this.updates.open) update.leaseEnds = 0;
  }

  private newStack(orgName: string, projectName: string, stackName: string): HostedStack {
    const manifest = { time: "0001-01-01T00:00:00Z", magic: "", version: "" };
    return { orgName, projectName, stackName, deployment: { manifest } };
  }

  private async answer(request: IncomingMessage): Promise<object> {
    const sent = await buffer(request);
    const text = String(request.headers["content-encoding"] === "gzip" ? gunzipSync(sent) : sent);
    const { pathname, searchParams } = new URL(request.url ?? "", "http://service");
    const [, , area, ...path] = pathname.split("/");
    const token = request.headers.authorization?.split(" ")[1] ?? "";
    const call = { method: request.method ?? "", token, text, body: area === "stacks" && text ? JSON.parse(text) : {} };
    if (area === "capabilities") return { capabilities: [] };
    if (area === "stacks") return this.onStacks(path, call);
    if (token !== accessToken) throw new Refusal(401, "Unauthorized: No credentials provided or are invalid.");
    if (area === "esc") return this.onEnvironments(path, call);
    if (pathname === "/api/user") return { githubLogin: user, organizations: [{ githubLogin: "acme" }] };
    if (pathname !== "/api/user/stacks") throw new Refusal(404, "Not Found");
    const wanted = ({ projectName }: HostedStack): boolean =>
      projectName === (searchParams.get("project") ?? projectName);
    return { stacks: [...this.stacks.values()].filter(wanted).map(describe) };
  }

  /** The CLI sends a small YAML file that imports the stack's environments, and then fetches what that came to. */
  private onEnvironments([, , , , id]: string[], { method, text }: Call): object {
    if (method === "POST") {
      const imported = [...this.environments].filter(([name]) => text.includes(name));
      return { id: String(this.opened.push(Object.assign({}, ...imported.map(([, values]) => values))) - 1) };
    }
    const values = Object.entries(this.opened[Number(id)] ?? {}).map(([name, value]) => [
      name,
      { value, secret: true },
    ]);
    return { properties: { environmentVariables: { value: Object.fromEntries(values) } } };
  }

  private onStacks([organization = "", project = "", name, ...rest]: string[], call: Call): object {
    if (![user, "acme"].includes(organization)) throw new Refusal(404, "Not Found: Organization not found");
    const key = `${organization}/${project}/${name ?? call.body.stackName}`;
    const stack = this.stacks.get(key);
    if (name === undefined && call.method !== "POST") return {};
    if (name === undefined) {
      if (stack) throw new Refusal(409, `Conflict: Stack '${key}' already exists`);
      this.stacks.set(key, this.newStack(organization, project, call.body.stackName));
      return {};
    }
    if (!stack) throw new Refusal(404, `Not Found: Stack '${key}' not found`);
    const update = this.updates.all.find(({ id }) => id === rest[1]);
    if (update) return this.onUpdate(update, rest.slice(2).join("/"), call);
    if (call.token !== accessToken) throw new Refusal(401, "Unauthorized");
    return this.onStack(key, stack, rest.join("/"), call);
  }

  private onStack(key: string, stack: HostedStack, action: string, { method, body }: Call): object {
    switch (action) {
      case "":
        if (method === "DELETE") this.stacks.delete(key);
        return describe(stack);
      case "export":
        return { version: 3, deployment: stack.deployment };
      case "import": {
        const update = this.updates.create(stack, false);
        this.updates.start(update, lease);
        [stack.deployment, update.status] = [body.deployment, "succeeded"];
        return { updateID: update.id };
      }
      case "encrypt":
        return { ciphertext: cipher(body.plaintext) };
      case "decrypt":
        return { plaintext: cipher(body.ciphertext) };
      case "batch-encrypt":
        return { ciphertexts: body.plaintexts.map(cipher) };
      case "batch-decrypt":
        return { plaintexts: Object.fromEntries(body.ciphertexts.map((text) => [text, cipher(text)])) };
      case "decrypt/log-decryption":
      case "decrypt/log-batch-decryption":
      case "tags":
        return {};
      case "update":
      case "preview":
      case "refresh":
      case "destroy":
        return { updateID: this.updates.create(stack, action === "preview" || body.options?.dryRun === true).id };
      default:
        throw new Refusal(404, "Not Found");
    }
  }

  private onUpdate(update: HostedUpdate, action: string, { method, token, body }: Call): object {
    if (action === "" && method === "GET") return { status: update.status, events: [] };
    if (action === "") {
      this.updates.start(update, lease);
      return { version: this.updates.all.length, token: update.token, journalVersion: body.journalVersion ? 1 : 0 };
    }
    if (action === "cancel") {
      if (!update.isOpen) throw new Refusal(409, "Conflict: The Update has already completed");
      update.status = "cancelled";
      return {};
    }
    if (token !== update.token || !update.isOpen)
      throw new Refusal(403, "The provided update token has expired, or the update has ended.");
    if (action === "renew_lease") update.leaseEnds = Date.now() + lease;
    if (action === "checkpoint") update.stack.deployment = body.deployment;
    if (action === "journalentries") update.append(body.entries);
    if (action === "complete") update.status = body.status;
    return { token: update.token };
  }
}
