// Takes deliveries in GitHub's format.
import { createHmac, timingSafeEqual } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";
import { address, bare } from "../../actions/arguments";
import { mapValues, own } from "../../core/data";
import { ChangeoverError, messageOf } from "../../core/errors";
import type { Task } from "../../core/watch/memory";
import { digest } from "../../format/fingerprint";
import { checkTask, type WebhookOptions } from "./options";

const mostBytes = 1024 * 1024;

/** Resolves once the delivery is stored: to false if it had come before. */
export type Accept = (delivery: string, task: Task) => Promise<boolean>;

type Answer = [status: number, text: string];

const tooLarge: Answer = [413, "The body is larger than 1 MiB."];

/** Returns nothing once the body is too large. The rest is then read and dropped, so that the sender sees the answer. */
function bodyOf(request: IncomingMessage): Promise<Buffer | undefined> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let size = 0;
    request.on("error", reject).on("end", () => resolve(Buffer.concat(chunks)));
    request.on("data", (chunk: Buffer) => {
      size += chunk.length;
      if (size > mostBytes) resolve(undefined);
      else chunks.push(chunk);
    });
  });
}

function isJson(body: Buffer, type = ""): boolean {
  const isForm = type.startsWith("application/x-www-form-urlencoded");
  try {
    // curl calls any body a form, unless it is told otherwise.
    JSON.parse((isForm && new URLSearchParams(String(body)).get("payload")) || String(body));
    return true;
  } catch {
    return false;
  }
}

async function answer(request: IncomingMessage, { routes, secret }: WebhookOptions, accept: Accept): Promise<Answer> {
  const { headers, method, url = "" } = request;
  const [route = ""] = url.split("?");
  const task = own(routes, route);
  if (!task) return [404, "No webhook has this path."];
  if (method !== "POST") return [405, "Use POST."];
  const [, signature] = /^sha256=([\da-f]{64})$/i.exec(String(headers["x-hub-signature-256"])) ?? [];
  if (!signature) return [401, "X-Hub-Signature-256 is missing or malformed."];
  const body = Number(headers["content-length"]) > mostBytes ? undefined : await bodyOf(request);
  if (!body) return tooLarge;
  if (!timingSafeEqual(createHmac("sha256", secret).update(body).digest(), Buffer.from(signature, "hex")))
    return [401, "The signature does not match."];
  if (!isJson(body, headers["content-type"])) return [400, "The body is not JSON."];
  const delivery = headers["x-github-delivery"];
  if (!delivery) return [400, "X-GitHub-Delivery is missing. Give each event an ID of its own."];
  if (headers["x-github-event"] === "ping") return [200, "The webhook works. A ping starts nothing."];
  const fresh = await accept(digest([route, delivery]).slice(0, 16), task);
  return fresh ? [202, "Accepted."] : [200, "Already accepted."];
}

export interface Listener {
  url: string;
  close(): Promise<void>;
}

export async function listen(options: WebhookOptions, accept: Accept): Promise<Listener> {
  const { secret, listen: where = "8484" } = options;
  if (typeof secret !== "string" || secret.length < 16) {
    throw new ChangeoverError("Webhooks need a secret of at least 16 characters.", {
      fix: "Make one with `openssl rand -hex 32`. The command reads it from CHANGEOVER_WEBHOOK_SECRET.",
    });
  }
  const routes = mapValues(options.routes ?? {}, (task, route) => {
    if (/^\/[\w./~-]*$/.test(route)) return checkTask(task, `the webhook ${route}`);
    throw new ChangeoverError(`${JSON.stringify(route)} cannot be a webhook's path.`, {
      fix: 'Give one such as "/deploy".',
    });
  });
  const [, host = "127.0.0.1", port] = /^(?:([\w.-]+|\[[\da-f:.]+\]):)?(\d{1,5})$/i.exec(where) ?? [];
  const fix = 'Give a free port, or an address of this machine and a port: "8484", "0.0.0.0:8484".';
  const limits = { requestTimeout: 30_000, headersTimeout: 10_000, connectionsCheckingInterval: 5000 };
  const server = createServer(limits, async (request, response) => {
    const [status, text] = await answer(request, { routes, secret }, accept).catch(
      (): Answer => [503, "The delivery could not be stored. Send it again."],
    );
    response.writeHead(status, { "content-type": "text/plain" }).end(`${text}\n`);
  });
  server.maxConnections = 1024;
  try {
    if (port === undefined) throw new Error("It is not an address.");
    await once(server.listen(Number(port), bare(host)), "listening");
  } catch (error) {
    throw new ChangeoverError(`Webhooks cannot listen on ${JSON.stringify(where)}. ${messageOf(error)}`, { fix });
  }
  const bound = server.address() as AddressInfo;
  return {
    url: `http://${address(bound.address, bound.port)}`,
    async close(): Promise<void> {
      const closed = once(server.close(), "close");
      server.closeAllConnections();
      await closed;
    },
  };
}
