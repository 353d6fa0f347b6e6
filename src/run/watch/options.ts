import { Cron } from "croner";
import { webAddress } from "../../actions/request";
import { canonical } from "../../core/data";
import { type Duration, parseWait } from "../../core/duration";
import { ChangeoverError, messageOf } from "../../core/errors";
import { check, optional } from "../../core/rules";
import { type Task, type Timetable, taskSchema } from "../../core/watch/memory";
import type { Settings } from "../../core/watch/watcher";
import { digest } from "../../format/fingerprint";
import type { PreviewOptions } from "../options";
import type { WebhookEvent } from "./deliveries";

export interface WebhookRoute {
  task: Task;
  /** Defaults to "push". */
  event?: WebhookEvent | undefined;
  /** The branch, or else the tag or package. `*` matches anything. Defaults to the followed or the default branch, and to any tag or package. */
  branch?: string | undefined;
  /** Takes the place of the shared secret, so that no other route's delivery is good for this one. */
  secret?: string | undefined;
}

export interface WebhookOptions {
  /** By path, such as "/deploy". */
  routes: Record<string, Task | WebhookRoute>;
  /** GitHub's secret, or GitLab's secret token or signing token. */
  secret?: string | undefined;
  /** "PORT" or "HOST:PORT". Defaults to "127.0.0.1:8484". */
  listen?: string | undefined;
}

export interface WatchOptions extends Omit<PreviewOptions, "replace" | "onlyTriggered"> {
  /** The time between polls. Defaults to "1m". */
  interval?: Duration | undefined;
  /** The time between reads of the cloud for drift. Defaults to ten times `interval`. */
  driftInterval?: Duration | undefined;
  /** A branch of the project's repository. Each new commit is deployed from a clean checkout. */
  follow?: string | undefined;
  /** Files or folders that git does not have, and that a clean checkout needs. */
  carry?: string[] | undefined;
  /** The failed polls in a row after which a generation counts as down. Defaults to 3. */
  healAfter?: number | undefined;
  /** The failed builds after which a cause is given up. Defaults to 3. */
  tries?: number | undefined;
  /** The wait after a failed run. It doubles each time, up to an hour. Defaults to "1m". */
  backoff?: Duration | undefined;
  /** The runs in any 24 hours that may build, and as many again that heal. Defaults to 10. */
  maxRebuilds?: number | undefined;
  /** Cron patterns are read in this process's time zone. */
  schedules?: { cron: string; task: Task }[] | undefined;
  webhooks?: WebhookOptions | undefined;
  /** Outcomes and problems are posted to this URL. */
  notify?: string | undefined;
  /** Gets a GET after each poll, for as long as the watcher is well. */
  heartbeat?: string | undefined;
  /** Serves /healthz, and any webhooks, at "PORT" or "HOST:PORT". */
  listen?: string | undefined;
  /** Holds accepted events, undelivered notifications, back-off and the cap. By default it is in Pulumi's home. */
  stateFile?: string | undefined;
}

function count(value: number, what: string): number {
  if (Number.isInteger(value) && value >= 1) return value;
  throw new ChangeoverError(`The watcher's ${what} is ${value}.`, { fix: "Give a whole number from 1 up." });
}

function time(value: Duration, what: string): number {
  const milliseconds = parseWait(value, `The watcher's ${what}`);
  if (milliseconds > 0) return milliseconds;
  throw new ChangeoverError(`The watcher's ${what} is zero.`, { fix: 'Give a time such as "30s".' });
}

export function checkTask(task: Task, what: string): Task {
  const parsed = taskSchema.safeParse(task);
  if (parsed.success && canonical(parsed.data) === canonical(task)) return parsed.data;
  throw new ChangeoverError(`The task of ${what} is not valid.`, {
    fix: 'Give { command: "up", onlyTriggered? } or { command: "run", workflow, args? }.',
  });
}

/** Why tools would disagree on when this pattern is due. */
function ambiguityIn(cron: string): string | undefined {
  const fields = cron.trim().split(/\s+/);
  const [, , day = "", , weekday = ""] = fields;
  const isAny = (field: string): boolean => field === "*" || field === "?";
  if (cron.trim().startsWith("@")) return undefined;
  if (fields.length > 5)
    return `It has ${fields.length} fields, and tools differ on whether a sixth is the second or the year.`;
  if (fields.length < 5) return `It has ${fields.length} of the 5 fields.`;
  if (!isAny(day) && !isAny(weekday))
    return "It names both a day and a weekday, and tools differ on whether one or both must fit.";
  return day === "?" && /^[^#]*\d/.test(weekday)
    ? 'Tools that write "?" count Sunday as 1, and cron counts it as 0. Name the weekday, as in MON.'
    : undefined;
}

function timetable({ cron, task }: { cron: string; task: Task }): Timetable {
  const what = `the schedule ${JSON.stringify(cron)}`;
  const checked = checkTask(task, what);
  try {
    const ambiguity = ambiguityIn(cron);
    if (ambiguity) throw new Error(ambiguity);
    const pattern = new Cron(cron);
    if (!pattern.nextRun()) throw new Error("It is never due.");
    const nextAfter = (now: number): number => pattern.nextRun(new Date(now))?.getTime() ?? Number.MAX_SAFE_INTEGER;
    return { key: digest([cron, checked]), task: checked, nextAfter };
  } catch (error) {
    throw new ChangeoverError(`There is a fault in ${what}. ${messageOf(error).replace(/^CronPattern: /, "")}`, {
      fix: 'Write minute, hour, day, month and weekday, as in "0 3 * * 1".',
    });
  }
}

export function settingsOf(options: WatchOptions): Settings {
  const { interval = "1m", backoff = "1m", healAfter = 3, tries = 3, maxRebuilds = 10, schedules = [] } = options;
  const { driftInterval, follow, notify, heartbeat } = options;
  if (Object.keys(options.config ?? {}).length > 0)
    throw new ChangeoverError(
      "The watcher sets no configuration, since that would be an edit that nobody has deployed.",
      {
        fix: "Give --config to `changeover up`, and start the watcher without it.",
      },
    );
  check(optional(webAddress), notify, "The URL to notify");
  check(optional(webAddress), heartbeat, "The heartbeat's URL");
  return {
    follow,
    notifies: notify !== undefined,
    interval: time(interval, "interval"),
    driftInterval: driftInterval === undefined ? 10 * time(interval, "interval") : time(driftInterval, "driftInterval"),
    backoff: time(backoff, "backoff"),
    healAfter: count(healAfter, "healAfter"),
    tries: count(tries, "tries"),
    maxRebuilds: count(maxRebuilds, "maxRebuilds"),
    schedules: schedules.map(timetable),
  };
}
