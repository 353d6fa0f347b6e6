// Answers the deliveries of GitHub's and GitLab's webhooks.
import type { IncomingMessage } from "node:http";
import { mapValues, own } from "../../core/data";
import { ChangeoverError } from "../../core/errors";
import type { DeliveryMarks, newsIn, Task } from "../../core/watch/memory";
import { digest } from "../../format/fingerprint";
import { type Happening, happeningIn, proofIn, webhookEvents } from "./deliveries";
import type { Answer } from "./listener";
import { checkTask, type WebhookOptions, type WebhookRoute } from "./options";

/** GitHub and GitLab send no larger body. */
const mostBytes = 25 * 1024 * 1024;

/** Anybody may send a body, and its signature can be checked only once it has all come. */
const mostAtOnce = 4 * mostBytes;

/** Resolves once the delivery is stored. */
export type Accept = (marks: DeliveryMarks, task: Task) => Promise<ReturnType<typeof newsIn>>;

type Route = WebhookRoute & { secret: string };

const tooLarge: Answer = [413, "The body is larger than 25 MiB."];

function routeOf(given: Task | WebhookRoute, path: string, shared: string | undefined): Route {
  const what = `the webhook ${path}`;
  if (!/^\/[\w./~-]*$/.test(path) || path === "/healthz")
    throw new ChangeoverError(`${JSON.stringify(path)} cannot be a webhook's path.`, {
      fix: 'Give one such as "/deploy".',
    });
  const {
    task,
    event,
    branch,
    secret = shared,
    ...rest
  }: WebhookRoute = "task" in Object(given) ? (given as WebhookRoute) : { task: given as Task };
  if (Object.keys(rest).length > 0)
    throw new ChangeoverError(`There is no option "${Object.keys(rest)[0]}" for ${what}.`, {
      fix: "It takes task, event, branch and secret.",
    });
  if (event !== undefined && !webhookEvents.includes(event))
    throw new ChangeoverError(`The event of ${what} is ${JSON.stringify(event)}.`, {
      fix: `Give one of ${webhookEvents.join(", ")}.`,
    });
  if (branch !== undefined && !/^(?!refs\/)[^\s:]+$/.test(branch))
    throw new ChangeoverError(`The branch of ${what} is ${JSON.stringify(branch)}.`, {
      fix: 'Give a name such as "main" or "release/*".',
    });
  if (typeof secret !== "string" || secret.length < 16) {
    throw new ChangeoverError("Webhooks need a secret of at least 16 characters.", {
      fix: "Make one with `openssl rand -hex 32`. The command reads it from CHANGEOVER_WEBHOOK_SECRET.",
    });
  }
  return { task: checkTask(task, what), event, branch, secret };
}

function payloadIn(body: Buffer, type = ""): { payload: unknown } | undefined {
  const isForm = type.startsWith("application/x-www-form-urlencoded");
  try {
    // curl calls any body a form, unless it is told otherwise.
    return { payload: JSON.parse((isForm && new URLSearchParams(String(body)).get("payload")) || String(body)) };
  } catch {
    return undefined;
  }
}

export class Webhooks {
  readonly routes: Record<string, Route>;
  private buffered = 0;

  /** A route that names no branch takes `follow`, or else the repository's default branch. */
  constructor(
    { routes, secret }: WebhookOptions,
    private readonly follow: string | undefined,
  ) {
    this.routes = mapValues(routes ?? {}, (route, path) => routeOf(route, path, secret));
  }

  async answer(request: IncomingMessage, path: string, accept: Accept): Promise<Answer> {
    const { headers, method } = request;
    const route = own(this.routes, path);
    if (!route) return [404, "No webhook has this path."];
    if (method !== "POST") return [405, "Use POST."];
    const proof = proofIn(headers, route.secret);
    if (!proof) return [401, "There is neither a well-formed X-Hub-Signature-256 nor the right X-Gitlab-Token."];
    const body = Number(headers["content-length"]) > mostBytes ? tooLarge : await this.bodyOf(request);
    if (Array.isArray(body)) return body;
    const signed = proof.verify(body);
    if (!signed) return [401, "The signature does not match."];
    const parsed = payloadIn(body, headers["content-type"]);
    if (!parsed) return [400, "The body is not JSON."];
    if (proof.id === undefined) return [400, "X-GitHub-Delivery is missing. Give each event an ID of its own."];
    const happening = happeningIn(headers, parsed.payload);
    if (happening.event === "ping") return [200, "The webhook works. A ping starts nothing."];
    const mismatch = this.mismatch(route, happening);
    if (mismatch) return [200, `Nothing was started. This route is for ${mismatch}.`];
    const marks = { id: digest([path, proof.id || signed]).slice(0, 16), content: digest([signed]).slice(0, 16) };
    const news = await accept(marks, route.task);
    if (news === "copy")
      return [409, "This body has been accepted before, under another ID or at another route. Nothing was started."];
    return news === "new" ? [202, "Accepted."] : [200, "Already accepted."];
  }

  /** What the route is for, if that is not what has happened. */
  private mismatch(
    { event: named, branch }: Route,
    { event, name = "", defaultBranch }: Happening,
  ): string | undefined {
    if (event === "own" && named === undefined && branch === undefined) return undefined;
    const wanted = named ?? "push";
    const usual = wanted === "push" || wanted === "ci" ? (this.follow ?? defaultBranch) : "*";
    const patterns = [branch ?? usual ?? ["main", "master"]].flat().map(String);
    const fits = (pattern: string): boolean =>
      new RegExp(`^${pattern.replace(/[^\w*]/g, "\\$&").replaceAll("*", ".*")}$`).test(name);
    return event === wanted && patterns.some(fits) ? undefined : `the event "${wanted}" of ${patterns.join(" or ")}`;
  }

  /** What does not fit is read and dropped, so that the sender sees the answer. */
  private bodyOf(request: IncomingMessage): Promise<Buffer | Answer> {
    let chunks: Buffer[] | undefined = [];
    let size = 0;
    return new Promise<Buffer | Answer>((resolve, reject) => {
      request.on("error", reject).on("end", () => resolve(Buffer.concat(chunks ?? [])));
      request.on("data", (chunk: Buffer) => {
        if (!chunks) return;
        chunks.push(chunk);
        size += chunk.length;
        this.buffered += chunk.length;
        if (size <= mostBytes && this.buffered <= mostAtOnce) return;
        chunks = undefined;
        resolve(size > mostBytes ? tooLarge : [503, "Too much is being sent at once. Send it again."]);
      });
    }).finally(() => {
      chunks = undefined;
      this.buffered -= size;
    });
  }
}
