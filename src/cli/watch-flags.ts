// The words of `changeover watch`, as the library's options.
import { type Command, InvalidArgumentError } from "commander";
import { ChangeoverError } from "../core/errors";
import type { Task, WatchOptions, WebhookRoute } from "../run";

export interface WatchFlags {
  schedule?: [string, Task][];
  webhook?: [string, Task][];
  listen?: string;
  notify?: string;
  /** A branch. To `logs` it is a switch. */
  follow?: string | boolean;
  heartbeat?: string;
}

/** Reads "WHEN=TASK". A task is written as the command that it stands for. */
function pair(value: string, earlier: [string, Task][] = []): [string, Task][] {
  const [, when = "", words = ""] = /^([^=]*)=(.*)$/s.exec(value) ?? [];
  const text = words.trim().replace(/\s+/g, " ");
  if (text === "up") return [...earlier, [when.trim(), { command: "up" }]];
  if (text === "up --only-triggered") return [...earlier, [when.trim(), { command: "up", onlyTriggered: true }]];
  const [, workflow, rest = ""] = /^run ([^\s-]\S*)((?: --arg [^\s=]+=\S*)*)$/.exec(text) ?? [];
  if (!workflow)
    throw new InvalidArgumentError('After "=", write up, up --only-triggered, or run WORKFLOW [--arg NAME=VALUE].');
  const args = Object.fromEntries([...rest.matchAll(/ --arg ([^\s=]+)=(\S*)/g)].map(([, name, item]) => [name, item]));
  return [...earlier, [when.trim(), { command: "run", workflow, args }]];
}

export function withWatchFlags(
  command: Command,
  positive: (value: string) => number,
  collect: (value: string, earlier?: string[]) => string[],
): Command {
  return command
    .option("--interval <time>", "the time between polls (default: 1m)")
    .option("--drift-interval <time>", "the time between reads of the cloud (default: 10 polls)")
    .option("--follow <branch>", "deploy each new commit of this branch")
    .option("--carry <path>", "give clean checkouts this file or folder, which git does not have", collect)
    .option("--schedule <cron=task>", 'such as "0 3 * * 1=up" or "@daily=run backup"', pair)
    .option(
      "--webhook <route=task>",
      'such as "/deploy:push:main=up"; the secret is in CHANGEOVER_WEBHOOK_SECRET',
      pair,
    )
    .option("--listen <address>", "where webhooks and /healthz are served (default: 127.0.0.1:8484)")
    .option("--notify <url>", "post outcomes and problems here; by default CHANGEOVER_NOTIFY_URL")
    .option("--heartbeat <url>", "get this after each poll; by default CHANGEOVER_HEARTBEAT_URL")
    .option("--heal-after <n>", "the failed polls in a row that mean a server is down (default: 3)", positive)
    .option("--tries <n>", "the failed builds after which a cause is given up (default: 3)", positive)
    .option("--backoff <time>", "the wait after a failed run, doubled each time (default: 1m)")
    .option("--max-rebuilds <n>", "the runs a day that may build, and as many that heal (default: 10)", positive)
    .option("--state-file <file>", "where waiting events and the counts are kept");
}

/** Reads "PATH[:EVENT[:BRANCH]]". The route /deploy has a secret of its own in CHANGEOVER_WEBHOOK_SECRET_DEPLOY, if that is set. */
function routeOf([where, task]: [string, Task]): [string, WebhookRoute] {
  const [, path = "", event, branch] = /^([^:]*)(?::([^:]*)(?::(.*))?)?$/s.exec(where) ?? [];
  const secret = process.env[`CHANGEOVER_WEBHOOK_SECRET${path.replace(/\W/g, "_").toUpperCase()}`];
  return [path, { task, event: event as WebhookRoute["event"], branch, secret: secret?.trim() || undefined }];
}

export function watchOptions({
  schedule = [],
  webhook = [],
  notify,
  heartbeat,
  follow,
}: WatchFlags): WatchOptions & { follow: string | undefined } {
  const { CHANGEOVER_WEBHOOK_SECRET: secret, CHANGEOVER_NOTIFY_URL, CHANGEOVER_HEARTBEAT_URL } = process.env;
  const routes = Object.fromEntries(webhook.map(routeOf));
  if (Object.keys(routes).length < webhook.length)
    throw new ChangeoverError("Two webhooks have the same path.", { fix: "Give each a path of its own." });
  return {
    schedules: schedule.map(([cron, task]) => ({ cron, task })),
    webhooks: webhook.length > 0 ? { routes, secret: secret?.trim() } : undefined,
    follow: follow as string | undefined,
    notify: notify ?? (CHANGEOVER_NOTIFY_URL || undefined),
    heartbeat: heartbeat ?? (CHANGEOVER_HEARTBEAT_URL || undefined),
  };
}
