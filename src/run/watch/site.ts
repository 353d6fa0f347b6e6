// The stack as the watcher reaches it: through workers, each in a checkout of the program that fits.
import { existsSync } from "node:fs";
import { deferred } from "../../core/deferred";
import { ChangeoverError, Interrupted, messageOf } from "../../core/errors";
import type { Report } from "../../core/watch/policy";
import { deployedIn, type Program, programsOf } from "../../core/watch/programs";
import type { Drift, Round } from "../../core/watch/round";
import type { Work } from "../../core/watch/work";
import { readStack } from "../../format/stack";
import type { Channel } from "../../protocol/channel";
import { Context } from "../context";
import type { Event } from "../events";
import type { Checkouts } from "./checkouts";
import type { Finding } from "./drift";
import type { WatcherApi, WorkerApi, WorkerOptions } from "./worker-api";
import { inWorker, type Shift } from "./workers";

export interface SiteSetup {
  options: WorkerOptions;
  env: NodeJS.ProcessEnv;
  checkouts: Checkouts;
  signal: AbortSignal;
  onEvent(event: Event): void;
}

/** A poll or a look for drift that takes longer than this has hung. */
const longestLook = 1_800_000;

/** A stack may have no file of settings, and naming one would hide those that Pulumi Cloud keeps for it. */
export function withSettings(options: WorkerOptions): WorkerOptions {
  return existsSync(options.configFile ?? "") ? options : { ...options, configFile: undefined };
}

export function explained(error: unknown): string {
  return [messageOf(error), ChangeoverError.is(error) && error.fix].filter(Boolean).join(" ");
}

/** One worker's polls, as they are asked for. */
interface Spell {
  /** Lets the next poll begin. Resolves to nothing if the program must be loaded again. */
  next(): Promise<Round | undefined>;
  ended: Promise<unknown>;
}

export class Site {
  private spell: Spell | undefined;
  /** The program that polls have last loaded. */
  private loaded: Program = "folder";
  private finding: Finding | undefined;

  constructor(private readonly setup: SiteSetup) {}

  /** The program must have `workflows`. `spare` is loaded if no deployed program can be. */
  async poll(workflows: string[], spare: Program | undefined): Promise<Round> {
    for (;;) {
      const spell = this.spell;
      this.spell = undefined;
      const round = await spell?.next();
      if (round) this.spell = spell;
      const found = round ?? (await this.load(workflows, spare));
      if (found) return found;
    }
  }

  async drift(): Promise<Drift | undefined> {
    const shift = { handlers: {}, deadline: AbortSignal.timeout(longestLook) };
    this.finding = await this.at(this.loaded, shift, (worker, options) =>
      worker.call("drift", options, this.finding ?? null),
    );
    return this.finding;
  }

  /** Tries the work's programs until one is not refused. */
  async act(work: Work): Promise<Report> {
    const { signal, onEvent } = this.setup;
    const refusals: string[] = [];
    for (const program of this.distinct(work.programs)) {
      const attempt = await this.at(program, { handlers: { event: onEvent } }, (worker, options) =>
        worker.call("act", options, work, program),
      ).catch((error) => {
        // A worker that has died may have built anything.
        const isRefused = ChangeoverError.is(error) && error.exitCode === 2;
        return { ending: "failed" as const, built: !isRefused, text: explained(error), isRefused };
      });
      const { isRefused, ...report } = attempt;
      if (signal.aborted && report.ending === "failed") return { ...report, ending: "interrupted" };
      if (!isRefused) return report;
      refusals.push(report.text);
    }
    return { ending: "failed", built: false, text: [...new Set(refusals)].join(" ") };
  }

  async close(): Promise<void> {
    await this.spell?.ended.catch(() => {});
  }

  /** Several may be the watcher's own folder. */
  private distinct(programs: Program[]): Program[] {
    const own = programs.filter((program) => this.setup.checkouts.isOwn(program));
    return programs.filter((program) => !own.includes(program) || program === own[0]);
  }

  private at<T>(
    program: Program,
    shift: Pick<Shift, "handlers" | "deadline">,
    use: (worker: Channel<WatcherApi, WorkerApi>, options: WorkerOptions) => Promise<T>,
  ): Promise<T> {
    const { checkouts, env, signal, options } = this.setup;
    return checkouts.use(program, (place) =>
      inWorker({ ...shift, cwd: place.cwd, env, signal }, (worker) =>
        use(worker, withSettings({ ...options, ...place })),
      ),
    );
  }

  /** Starts polls with the first program that loads, and returns its first round. */
  private async load(workflows: string[], spare: Program | undefined): Promise<Round | undefined> {
    const { options, env, signal, onEvent } = this.setup;
    const { state } = await Context.use({ ...withSettings(options), env }, async ({ stack }) =>
      readStack(await stack.export()),
    );
    const faults: unknown[] = [];
    for (const program of this.distinct([...programsOf(deployedIn(state)), ...(spare ? [spare] : [])])) {
      if (signal.aborted) throw new Interrupted();
      try {
        const spell = this.begin(program, workflows);
        const round = await spell.next();
        [this.spell, this.loaded] = [round && spell, program];
        const text = `The watcher polls with another program than the one that is deployed. ${explained(faults[0])}`;
        if (faults.length > 0 && round) onEvent({ version: 1, time: new Date().toISOString(), type: "warning", text });
        return round;
      } catch (error) {
        faults.push(error);
      }
    }
    throw faults.at(-1);
  }

  private begin(program: Program, workflows: string[]): Spell {
    const hung = new AbortController();
    let [heard, due] = [deferred<Round>(), deferred()];
    const handlers: WatcherApi = {
      event: (event) => void ((event.type === "warning" || event.type === "output") && this.setup.onEvent(event)),
      round(round): Promise<void> {
        heard.resolve(round);
        [heard, due] = [deferred<Round>(), deferred()];
        return due.promise;
      },
    };
    const ended = this.at(program, { handlers, deadline: hung.signal }, (worker, options) =>
      worker.call("poll", options, workflows),
    );
    ended.catch(() => {});
    return {
      ended,
      next(): Promise<Round | undefined> {
        const timer = setTimeout(() => hung.abort(), longestLook);
        due.resolve();
        return Promise.race([heard.promise, ended.then(() => undefined)]).finally(() => clearTimeout(timer));
      },
    };
  }
}
