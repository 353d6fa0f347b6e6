// The long-running process: poll, decide, act. The decisions are in core/watch.
import * as path from "node:path";
import { formatDuration } from "../../core/duration";
import { ChangeoverError, messageOf } from "../../core/errors";
import { diagnose, isBlind, type Streaks, withRound } from "../../core/watch/health";
import { type Memory, type Task, withDelivery, withSchedules } from "../../core/watch/memory";
import { begin, decide, end, requeued, tidied, type Work, wanted } from "../../core/watch/policy";
import { type Problems, problemsIn } from "../../core/watch/problems";
import type { Round } from "../../core/watch/round";
import { digest } from "../../format/fingerprint";
import { backendOf } from "../../pulumi/stack";
import { Context } from "../context";
import type { Event } from "../events";
import type { RunOptions } from "../options";
import { act } from "./act";
import { Notifier } from "./notify";
import { type Settings, settingsOf, type WatchOptions } from "./options";
import { poll } from "./poller";
import { Store } from "./store";
import { listen } from "./webhooks";

type Say = (status: (Event & { type: "watch" })["status"], text: string) => void;

/** While a failure is neither confirmed nor gone, polls come at least this often. */
const secondLook = 10_000;

const freshFor = 5000;

class Watcher {
  private streaks: Streaks = {};
  private problems: Problems = {};
  private wake: () => void = () => {};
  /** Another run had the stack, so nothing is tried before this time. */
  private heldUntil = 0;

  constructor(
    private readonly options: RunOptions,
    private readonly settings: Settings,
    private readonly store: Store,
    private readonly say: Say,
  ) {}

  async accept(delivery: string, task: Task): Promise<boolean> {
    const before = this.store.memory;
    const after = withDelivery(before, delivery, task, Date.now());
    await this.store.save(after);
    this.wake();
    return after !== before;
  }

  async run(workflows: string[]): Promise<void> {
    const { options, store, settings } = this;
    options.signal?.addEventListener("abort", () => this.wake(), { once: true });
    await store.save(requeued(store.memory, settings));
    for (let polled = false; !this.isStopped; polled = true) {
      let work: Work | undefined;
      await poll(options, polled ? [] : workflows, async (round) => {
        polled = true;
        this.streaks = withRound(this.streaks, round);
        work = await this.rest(round);
        return !work && !this.isStopped;
      }).catch(async (error) => {
        if (this.isStopped || work) return;
        // A wrong stack or a broken program ends the watcher at its start. Later, it is waited out.
        if (!polled && !(ChangeoverError.is(error) && error.exitCode === 1)) throw error;
        this.streaks = {};
        work = await this.rest(undefined, messageOf(error));
      });
      if (work && !this.isStopped) await this.carryOut(work);
    }
  }

  private get isStopped(): boolean {
    return this.options.signal?.aborted === true;
  }

  private async update(memory: Memory): Promise<void> {
    if (memory !== this.store.memory) await this.store.save(memory);
  }

  /** Waits until there is work, which it returns, or until the next poll is due. */
  private async rest(round: Round | undefined, fault?: string): Promise<Work | undefined> {
    const { settings, store, streaks } = this;
    const diagnosis = round && diagnose(round, streaks, settings.healAfter);
    const unsure = Object.values(streaks).some((streak) => streak < settings.healAfter) || (round && isBlind(round));
    const began = Date.now();
    const until = began + (unsure ? Math.min(settings.interval, secondLook) : settings.interval);
    while (!this.isStopped) {
      const now = Date.now();
      const works = (): Work[] => wanted(store.memory, round, diagnosis?.patients ?? [], digest(round?.values), now);
      await this.update(withSchedules(round ? tidied(store.memory, works()) : store.memory, settings.schedules, now));
      const { work, wakeAt, blocked } = decide(store.memory, works(), settings, Date.now());
      this.report(problemsIn(round, diagnosis, blocked, fault, this.problems), round !== undefined);
      // A rollback may have come since an old poll, so work waits for a new one.
      if (work && now >= this.heldUntil) return round && now - began > freshFor ? undefined : work;
      if (now >= until) break;
      const next = Math.min(until, work ? this.heldUntil : wakeAt, ...Object.values(store.memory.due));
      await new Promise<void>((resolve) => {
        // Waking each minute notices a clock that has jumped.
        const timer = setTimeout(resolve, this.isStopped ? 0 : Math.min(next - Date.now(), 60_000));
        this.wake = () => {
          clearTimeout(timer);
          resolve();
        };
      });
    }
    return undefined;
  }

  /** Says each problem once, and when it is over. Without `complete`, those that are not listed may still be there. */
  private report(problems: Problems, complete: boolean): void {
    const before = this.problems;
    for (const [key, { text }] of Object.entries(problems)) if (!Object.hasOwn(before, key)) this.say("problem", text);
    this.problems = complete ? problems : { ...before, ...problems };
    for (const [key, { over }] of Object.entries(before))
      if (over && !Object.hasOwn(this.problems, key)) this.say("recovered", over);
  }

  private async carryOut(work: Work): Promise<void> {
    const { store, settings } = this;
    await store.save(begin(store.memory, work, Date.now()));
    this.say("acting", `Starting a run: ${work.why}.`);
    const { text, ...outcome } = await act(work, this.options);
    await store.save(end(store.memory, work, outcome, settings, Date.now()));
    if (outcome.ending === "held") this.heldUntil = Date.now() + Math.min(settings.interval, 60_000);
    const endings = {
      done: "Done",
      failed: "Failed",
      stuck: "This needs you",
      held: "Put off",
      interrupted: "Interrupted",
    };
    const status = outcome.ending === "done" ? "ran" : outcome.ending === "held" ? "waiting" : "failed";
    this.say(status, `${endings[outcome.ending]}: ${work.why}. ${text}`);
  }
}

export async function keepWatch(given: WatchOptions): Promise<void> {
  const settings = settingsOf(given);
  const { cwd, env, onEvent, configFile, parallel, keepFailed, signal, webhooks, notify, stateFile } = given;
  const { stack, project, file } = await Context.use(given, async ({ stack: { name, project, workspace }, home }) => {
    const backend = digest(backendOf(workspace.env, project)).slice(0, 8);
    const usual = path.join(home, "watch", project.name, `${name}-${backend}.json`);
    return { stack: name, project: project.name, file: stateFile ? path.resolve(cwd ?? ".", stateFile) : usual };
  });
  const stamp = (): { version: 1; time: string } => ({ version: 1, time: new Date().toISOString() });
  const warn = (text: string): void => onEvent?.({ ...stamp(), type: "warning", text });
  const notifier = notify === undefined ? undefined : new Notifier(notify, warn);
  const say: Say = (status, text) => {
    onEvent?.({ ...stamp(), type: "watch", status, text });
    if (["ran", "failed", "problem", "recovered"].includes(status))
      notifier?.post({ ...stamp(), project, stack, status, text: `${project}/${stack}: ${text}` });
  };

  const store = await Store.open(file);
  const watcher = new Watcher(
    { cwd, stack, env, onEvent, configFile, parallel, keepFailed, signal },
    settings,
    store,
    say,
  );
  try {
    const listener = webhooks && (await listen(webhooks, (delivery, task) => watcher.accept(delivery, task)));
    const hooks = listener ? ` Webhooks are taken at ${listener.url}` : "";
    say("started", `Watching stack ${stack} every ${formatDuration(settings.interval)}.${hooks}`);
    const tasks = [...settings.schedules.map(({ task }) => task), ...Object.values(webhooks?.routes ?? {})];
    await watcher
      .run(tasks.flatMap((task) => (task.command === "run" ? task.workflow : [])))
      .finally(() => listener?.close());
    say("stopped", "The watcher has stopped.");
  } finally {
    await Promise.all([store.close(), notifier?.close()]);
  }
}
