// The long-running process. It carries out the orders of core/watch/watcher.ts, and tells that what came of them.
import * as path from "node:path";
import { formatDuration } from "../../core/duration";
import { ChangeoverError } from "../../core/errors";
import { describeTask } from "../../core/watch/memory";
import type { Program } from "../../core/watch/programs";
import { type Orders, type Settings, Watcher } from "../../core/watch/watcher";
import { digest } from "../../format/fingerprint";
import { backendOf } from "../../pulumi/stack";
import { Context } from "../context";
import type { Event, EventBody } from "../events";
import { Checkouts } from "./checkouts";
import { type Answer, type Listener, listen } from "./listener";
import { Heartbeat, Notifier } from "./notify";
import { settingsOf, type WatchOptions } from "./options";
import { type News, Reporter } from "./report";
import { GitRepository } from "./repository";
import { explained, Site, withSettings } from "./site";
import { Store } from "./store";
import { Webhooks } from "./webhooks";
import type { WorkerOptions } from "./worker-api";

/** The stack, named so that a checkout in another folder finds the same. */
interface Target {
  project: string;
  options: WorkerOptions & { cwd: string; stack: string; configFile: string };
  env: NodeJS.ProcessEnv;
  /** The path, without an ending, of what this machine keeps for the stack's watcher. */
  home: string;
}

function targetOf(given: WatchOptions): Promise<Target> {
  const { cwd = ".", parallel, keepFailed } = given;
  const [policyPack, policyPackConfig] = [given.policyPack, given.policyPackConfig].map((list) =>
    list?.map((each) => path.resolve(cwd, each)),
  );
  return Context.use(given, async ({ stack, home }) => {
    const { name, project, workspace, configFile } = stack;
    const { PULUMI_BACKEND_URL, PULUMI_CONFIG_PASSPHRASE_FILE } = stack.companion.env;
    const backend = digest(backendOf(workspace.env, project)).slice(0, 8);
    return {
      project: project.name,
      options: { cwd: project.root, stack: name, configFile, parallel, keepFailed, policyPack, policyPackConfig },
      env: { ...workspace.env, PULUMI_BACKEND_URL, PULUMI_CONFIG_PASSPHRASE_FILE },
      home: path.resolve(home, "watch", project.name, `${name}-${backend}`),
    };
  });
}

/** The watcher is not well once a poll is this late, or a notification has waited this long. */
const grace = 600_000;

class Service {
  private readonly core: Watcher;
  private readonly site: Site;
  private readonly notifier: Notifier | undefined;
  private readonly heartbeat: Heartbeat | undefined;
  private readonly reporter: Reporter;
  private readonly busy = new Set<Promise<unknown>>();
  private wake: () => void = () => {};
  private polledAt = Date.now();
  private hasPolled = false;
  /** The watcher's own run, or another that is alive, has the stack. */
  private isRunning = { own: false, other: false };
  private head: Program | undefined;

  constructor(
    private readonly given: WatchOptions,
    private readonly settings: Settings,
    { project, options, env, home }: Target,
    private readonly store: Store,
    private readonly repository: GitRepository,
    private readonly stopping: AbortController,
  ) {
    const { signal } = stopping;
    const { cwd: root, configFile, stack } = options;
    const core = new Watcher(settings, store.memory, Date.now());
    const checkouts = new Checkouts(repository, {
      root,
      configFile,
      home,
      carry: given.carry ?? [],
      follow: settings.follow,
      env,
      signal,
    });
    const hooks = { warn: (text: string) => this.emit({ type: "warning", text }), wake: () => this.wake() };
    const outbox = { messages: () => core.memory.outbox, sent: core.sent.bind(core) };
    this.core = core;
    this.site = new Site({ options, env, checkouts, signal, onEvent: (event) => given.onEvent?.(event) });
    this.notifier =
      given.notify === undefined ? undefined : new Notifier(given.notify, { project, stack }, outbox, hooks);
    this.heartbeat = given.heartbeat === undefined ? undefined : new Heartbeat(given.heartbeat, hooks.warn);
    this.reporter = new Reporter({ ...withSettings(options), env }, hooks);
    signal.addEventListener("abort", () => this.wake());
  }

  say(status: (Event & { type: "watch" })["status"], text: string): void {
    this.emit({ type: "watch", status, text });
  }

  /** Why the watcher itself is not well, if it is not. It says nothing of the servers. */
  get ailment(): string | undefined {
    const { problems, outbox } = this.core.memory;
    if (Object.hasOwn(problems, "poll")) return "The watcher cannot poll.";
    if (Date.now() - this.polledAt > this.settings.interval + grace) return "The watcher's poll is overdue.";
    const isStuck = this.notifier && Date.now() - (outbox[0]?.at ?? Infinity) > grace;
    return isStuck ? "The watcher cannot deliver its notifications." : undefined;
  }

  listen(where: string, webhooks: Webhooks): Promise<Listener> {
    return listen(where, async (request, route): Promise<Answer> => {
      if (route === "/healthz") return this.ailment ? [503, this.ailment] : [200, "The watcher is well."];
      return webhooks.answer(request, route, async (marks, task) => {
        const news = this.core.deliver(marks, task, Date.now());
        await this.store.save(this.core.memory);
        this.wake();
        return news;
      });
    });
  }

  /** `workflows` are those that schedules and webhooks name. */
  async run(workflows: string[]): Promise<void> {
    const { core, stopping, notifier, reporter } = this;
    for (const { text } of Object.values(core.memory.problems))
      this.say("problem", `${text} (Known from before this start.)`);
    try {
      while (!stopping.signal.aborted) {
        const woken = new Promise<void>((resolve) => {
          this.wake = resolve;
        });
        const orders = core.next(Date.now());
        await this.settle();
        this.carryOut(orders, workflows);
        notifier?.pump();
        const mayReport = this.hasPolled && !this.isRunning.own && !this.isRunning.other;
        const next = Math.min(
          orders.wakeAt,
          notifier?.wakeAt ?? Infinity,
          mayReport ? reporter.pump(this.news(false)) : Infinity,
        );
        // Waking each minute notices a clock that has jumped.
        const timer = setTimeout(this.wake, Math.max(1, Math.min(next - Date.now(), 60_000)));
        await woken;
        clearTimeout(timer);
      }
    } catch (error) {
      stopping.abort(new Fatal(error));
    } finally {
      await Promise.allSettled(this.busy);
      const { reason } = stopping.signal;
      if (reason instanceof Fatal) core.crashed(explained(reason.error), Date.now());
      await Promise.all([this.site.close(), notifier?.close(), reporter.close(this.news(true))]);
      // The error is about to be shown anyway.
      if (reason instanceof Fatal) core.lines.length = 0;
      await this.settle();
    }
  }

  private emit(body: EventBody): void {
    this.given.onEvent?.({ version: 1, time: new Date().toISOString(), ...body });
  }

  private async settle(): Promise<void> {
    const { core, store } = this;
    for (const { status, text } of core.lines.splice(0)) this.say(status, text);
    if (core.memory !== store.memory) await store.save(core.memory);
  }

  private news(stopped: boolean): News {
    const { problems, due } = this.core.memory;
    const { follow, schedules } = this.settings;
    return {
      stopped,
      follow,
      problems: Object.values(problems),
      schedules: schedules.map(({ key, task }) => ({ task: describeTask(task), next: due[key] ?? 0 })),
    };
  }

  private track(work: Promise<unknown>): void {
    const tracked = work
      .catch((error) => this.stopping.abort(new Fatal(error)))
      .finally(() => {
        this.busy.delete(tracked);
        this.wake();
      });
    this.busy.add(tracked);
  }

  private carryOut({ poll, drift, repository, work }: Orders, workflows: string[]): void {
    const { core, site, settings } = this;
    const unlessStopped = (act: () => void): void => void (this.stopping.signal.aborted || act());
    if (poll) this.track(this.poll(workflows));
    if (drift)
      this.track(
        site.drift().then(
          (found) => core.drifted(found, Date.now()),
          (error) => unlessStopped(() => core.driftFailed(explained(error), Date.now())),
        ),
      );
    if (repository)
      this.track(
        this.repository.look(repository, settings.follow).then((found) => {
          this.head = found.head && { commit: found.head.commit, dirty: false };
          unlessStopped(() => core.sawRepository(found, Date.now()));
        }),
      );
    if (!work) return;
    this.isRunning.own = true;
    this.track(
      site.act(work).then((report) => {
        this.isRunning.own = false;
        core.ran(report, Date.now());
      }),
    );
  }

  private async poll(workflows: string[]): Promise<void> {
    try {
      const round = await this.site.poll(this.hasPolled ? [] : workflows, this.head);
      [this.hasPolled, this.polledAt, this.isRunning.other] = [true, Date.now(), round.holder?.isRunning === true];
      this.core.polled(round, Date.now());
      if (!this.ailment) void this.heartbeat?.beat();
    } catch (error) {
      if (this.stopping.signal.aborted) return;
      // A wrong stack or a broken program ends the watcher at its start. Later, it is waited out.
      if (!this.hasPolled && !(ChangeoverError.is(error) && error.exitCode === 1)) throw error;
      this.isRunning.other = false;
      this.core.pollFailed(explained(error), Date.now());
    }
  }
}

/** Stops the watcher with an error. */
class Fatal {
  constructor(readonly error: unknown) {}
}

function nextTimes({ schedules }: Settings): string {
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const local = (time: number): string => new Date(time).toLocaleString("sv").slice(0, 16);
  return schedules
    .map(
      ({ task, nextAfter }) => ` \`${describeTask(task)}\` is next due at ${local(nextAfter(Date.now()))} (${zone}).`,
    )
    .join("");
}

export async function keepWatch(given: WatchOptions): Promise<void> {
  const settings = settingsOf(given);
  const { follow, interval, schedules } = settings;
  const webhooks = new Webhooks(given.webhooks ?? { routes: {} }, follow);
  const target = await targetOf(given);
  const stopping = new AbortController();
  const stop = (): void => stopping.abort();
  const repository = new GitRepository(target.options.cwd, target.env, stopping.signal);
  if (follow !== undefined) await repository.checkFollowable(follow);

  const store = await Store.open(
    given.stateFile ? path.resolve(given.cwd ?? ".", given.stateFile) : `${target.home}.json`,
  );
  given.signal?.addEventListener("abort", stop);
  if (given.signal?.aborted) stop();
  try {
    const service = new Service(given, settings, target, store, repository, stopping);
    const where = given.listen ?? given.webhooks?.listen ?? (given.webhooks && "8484");
    const listener = where === undefined ? undefined : await service.listen(where, webhooks);
    const following = follow === undefined ? "" : ` It follows the branch ${follow}.`;
    const address = !listener
      ? ""
      : given.webhooks
        ? ` Webhooks and /healthz are at ${listener.url}`
        : ` Its health is at ${listener.url}/healthz`;
    service.say(
      "started",
      `Watching stack ${target.options.stack} every ${formatDuration(interval)}.${following}${nextTimes(settings)}${address}`,
    );
    const tasks = [...schedules, ...Object.values(webhooks.routes)].map(({ task }) => task);
    await service
      .run(tasks.flatMap((task) => (task.command === "run" ? task.workflow : [])))
      .finally(() => listener?.close());
    if (stopping.signal.reason instanceof Fatal) throw stopping.signal.reason.error;
    service.say("stopped", "The watcher has stopped.");
  } finally {
    given.signal?.removeEventListener("abort", stop);
    await store.close();
  }
}
