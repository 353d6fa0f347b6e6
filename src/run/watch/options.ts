import { Cron } from "croner";
import { canonical } from "../../core/data";
import { type Duration, parseWait } from "../../core/duration";
import { ChangeoverError, messageOf } from "../../core/errors";
import { type Task, type Timetable, taskSchema } from "../../core/watch/memory";
import type { Limits } from "../../core/watch/policy";
import { digest } from "../../format/fingerprint";
import type { PreviewOptions } from "../options";

export interface WebhookOptions {
  /** By path, such as "/deploy". */
  routes: Record<string, Task>;
  /** Deliveries are signed with it, as GitHub signs them. */
  secret: string;
  /** "PORT" or "HOST:PORT". Defaults to "127.0.0.1:8484". */
  listen?: string | undefined;
}

export interface WatchOptions extends Omit<PreviewOptions, "replace" | "onlyTriggered"> {
  /** The time between polls. Defaults to "1m". */
  interval?: Duration | undefined;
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
  /** Holds accepted events, back-off and the cap. By default it is in Pulumi's home. */
  stateFile?: string | undefined;
}

export interface Settings extends Limits {
  interval: number;
  healAfter: number;
  schedules: Timetable[];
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

function timetable({ cron, task }: { cron: string; task: Task }): Timetable {
  const what = `the schedule ${JSON.stringify(cron)}`;
  const checked = checkTask(task, what);
  try {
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
  return {
    interval: time(interval, "interval"),
    backoff: time(backoff, "backoff"),
    healAfter: count(healAfter, "healAfter"),
    tries: count(tries, "tries"),
    maxRebuilds: count(maxRebuilds, "maxRebuilds"),
    schedules: schedules.map(timetable),
  };
}
