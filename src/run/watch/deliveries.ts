// Who sent a webhook's delivery, and what it says has happened.
import { createHash, createHmac, timingSafeEqual } from "node:crypto";
import type { IncomingHttpHeaders } from "node:http";

export const webhookEvents = ["push", "tag", "release", "ci", "package"] as const;

/** `ci`: a GitHub workflow or a GitLab pipeline has passed. `package`: GitHub has published one. */
export type WebhookEvent = (typeof webhookEvents)[number];

function isSame(one: string, other: string): boolean {
  const [a, b] = [one, other].map((text) => createHash("sha256").update(text).digest());
  return timingSafeEqual(a as Buffer, b as Buffer);
}

/** A delivery's claim to come from whoever has the secret. */
export interface Proof {
  /** The ID that its sender gave it. */
  id: string | undefined;
  /** Returns a mark of the body and the secret, or nothing if the claim is false. */
  verify(body: Buffer): string | undefined;
}

/** Reads GitHub's signature, GitLab's signing token or GitLab's secret token. */
export function proofIn(headers: IncomingHttpHeaders, secret: string): Proof | undefined {
  const header = (name: string): string | undefined => [headers[name]].flat()[0] || undefined;
  const signed = (body: Buffer): string => createHmac("sha256", secret).update(body).digest("hex");
  const [, signature] = /^sha256=([\da-f]{64})$/i.exec(header("x-hub-signature-256") ?? "") ?? [];
  if (signature)
    return {
      id: header("x-github-delivery"),
      verify: (body) => (isSame(signed(body), signature.toLowerCase()) ? signature.toLowerCase() : undefined),
    };

  const id = header("webhook-id") ?? header("idempotency-key") ?? header("x-gitlab-event-uuid") ?? "";
  const signatures = header("webhook-signature")?.split(" ");
  if (signatures && secret.startsWith("whsec_")) {
    const key = Buffer.from(secret.slice("whsec_".length), "base64");
    const expected = (body: Buffer): string =>
      `v1,${createHmac("sha256", key)
        .update(`${id}.${header("webhook-timestamp")}.`)
        .update(body)
        .digest("base64")}`;
    return {
      id,
      verify: (body) => (signatures.some((each) => isSame(each, expected(body))) ? signed(body) : undefined),
    };
  }
  // A token needs no body, so a stranger's is not read.
  return isSame(header("x-gitlab-token") ?? "", secret) ? { id, verify: signed } : undefined;
}

export interface Happening {
  /** `own`: a script sent it, and no forge. */
  event: WebhookEvent | "ping" | "own" | "other";
  /** The branch, the tag or the package. */
  name?: string | undefined;
  defaultBranch?: string | undefined;
}

/** The header is not signed, so it can only rule an event out. The body says what the event is. */
export function happeningIn(headers: IncomingHttpHeaders, payload: unknown): Happening {
  const body = Object(payload);
  const said = String(headers["x-github-event"] ?? headers["x-gitlab-event"] ?? "");
  const { repository, project, object_kind: kind, object_attributes: attributes, workflow_run: run, action } = body;
  const as = (event: Happening["event"], name: unknown, header: RegExp): Happening =>
    said === "" || header.test(said)
      ? { event, name: String(name), defaultBranch: repository?.default_branch ?? project?.default_branch }
      : { event: "other" };
  if (said === "ping" || "zen" in body) return { event: "ping" };
  const [, place, ref] = /^refs\/(heads|tags)\/(.+)$/s.exec(String(body.ref)) ?? [];
  const isPush =
    place !== undefined &&
    action === undefined &&
    [undefined, "push", "tag_push"].includes(kind) &&
    !("workflow" in body);
  if (isPush && body.deleted !== true && !/^0+$/.test(body.after))
    return as(place === "heads" ? "push" : "tag", ref, /^(tag )?push( hook)?$/i);
  if (body.release && action === "published") return as("release", body.release.tag_name, /^release$/);
  if (kind === "release" && action === "create") return as("release", body.tag, /^Release Hook$/);
  // A pull request's run, or a fork's, has a branch of its author's choosing.
  const isOwnRun = run && !String(run.event).startsWith("pull_request") && run.head_repository?.id === repository?.id;
  if (isOwnRun && action === "completed" && run.conclusion === "success")
    return as("ci", run.head_branch, /^workflow_run$/);
  const isOfBranch = kind === "pipeline" && !attributes?.tag && !/(merge|pull)_request/.test(attributes?.source);
  if (isOfBranch && attributes?.status === "success") return as("ci", attributes.ref, /^Pipeline Hook$/);
  const published = action === "published" && (body.package ?? body.registry_package);
  if (published) return as("package", published.name, /package$/);
  const isForge = ["repository", "object_kind", "event_name", "sender", "ref"].some((key) => key in body);
  return isForge || !["", "push"].includes(said) ? { event: "other" } : { event: "own" };
}
