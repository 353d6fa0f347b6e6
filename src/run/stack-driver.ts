// The core's StackDriver, on a real stack.

import { setTimeout as sleep } from "node:timers/promises";
import type { StackDriver } from "../core/converge";
import { type Json, secretsIn } from "../core/data";
import { formatDuration } from "../core/duration";
import { ChangeoverError, Interrupted } from "../core/errors";
import type { Goal } from "../core/goal";
import type { Pass } from "../core/pass";
import { narrowed } from "../core/planning/partial-plan";
import { planOf } from "../core/planning/plan-of";
import type { PlanRequest, Preview } from "../core/planning/request";
import { withStops } from "../core/planning/stops";
import { withTargets } from "../core/planning/targeted";
import type { EngineFault } from "../core/scope/faults";
import { Lessons } from "../core/scope/scope";
import type { Checkpoint } from "../core/stack/checkpoint";
import { refreshedBy } from "../core/stack/refreshed";
import type { Stored } from "../core/stack/stored";
import type { EngineStep } from "../core/stack/update";
import { isBookkeeping, labelOf } from "../core/stack/urn";
import { secretStrings } from "../core/stack/values";
import { type Generation, mayBeServing, recordOf, type State } from "../core/state";
import { readStack } from "../format/stack";
import type { Context } from "./context";
import { renewProviders } from "./engine/as-stored";
import { operate } from "./engine/operate";
import type { Plan } from "./events";
import { countersIn, type Entry, runsIn } from "./journal/history";
import { executePass } from "./pass/execute";
import { Pauses } from "./pauses";
import { movesIn, withTriggers } from "./planning/triggered";
import { previewOnVersions } from "./planning/versions";
import { refuseRecompiledFunctions } from "./upgrade-check";

/** A plan, with all that is needed to apply it. */
export interface PreparedPlan {
  plan: Plan;
  goal: Goal;
  preview: Preview;
  request: PlanRequest;
}

const activities: Record<Pass["purpose"], string | undefined> = {
  apply: undefined,
  tidy: "Removing what is no longer needed",
  repeat: "Finishing a switch that was cut short",
  sweep: "Deleting what a switch has replaced",
  back: "Going back",
  rollback: "Going back",
  destroy: undefined,
};

export class PulumiStackDriver implements StackDriver {
  stored!: Stored;
  /** The prepared that passes are carrying out. */
  prepared: PreparedPlan | undefined;
  /** An operation of this run has had Pulumi's own lock on the stack. */
  private hasLocked = false;
  lessons: Lessons = new Lessons();
  readonly pauses: Pauses = new Pauses();
  /** Present once the whole stack has been read from the cloud. */
  refreshed: Pick<PlanRequest, "beforeRefresh" | "refreshesItself"> = {};
  /** The providers' stored credentials are today's. */
  private isRenewed = false;
  private deletable: string[] | undefined;
  private stopped: string[] | undefined;
  private unretired: string[] | undefined;

  /** `first` is a read that has been started already. `record` stores a journal entry. */
  constructor(
    readonly context: Context,
    readonly entries: Entry[],
    readonly record: (entry: Entry) => Promise<void>,
    private first: Promise<Checkpoint> | undefined,
  ) {}

  async read(): Promise<Stored> {
    const { context } = this;
    const reading = this.first ?? context.stack.export();
    this.first = undefined;
    this.stored = readStack(await reading, countersIn(this.entries), this.stored);
    const { checkpoint, state } = this.stored;
    const theirs = checkpoint.resources.filter(({ urn }) => !isBookkeeping(urn));
    context.mask(theirs.flatMap(({ inputs = {}, outputs = {} }) => secretStrings([inputs, outputs])));
    context.mask(state.generations.flatMap(({ seal }) => secretsIn(seal?.outputs)));
    context.mask(secretsIn(state.ledger.watched));
    return this.stored;
  }

  async refresh(urns: string[] | undefined): Promise<void> {
    const { context } = this;
    if (urns?.length === 0) return;
    context.emit({ type: "activity", text: "Asking the cloud where things stand" });
    const [fault] = await this.withCredentials(() => operate(context, "refresh", urns, () => {}));
    if (fault) throw unreadable(fault, "Nothing was deleted. Run the same command again when the cloud answers.");
  }

  /** Reads every resource from the cloud, and stores what it finds. */
  async refreshAll(): Promise<Stored> {
    const { checkpoint } = this.stored;
    await this.refresh(undefined);
    this.refreshed = { beforeRefresh: checkpoint };
    return this.read();
  }

  /** Like `refreshAll`, but only this command knows what it finds. */
  async refreshInMemory(): Promise<Stored> {
    const { context } = this;
    const { checkpoint } = this.stored;
    context.emit({ type: "activity", text: "Asking the cloud where things stand" });
    const steps: EngineStep[] = [];
    const [fault] = await operate(context, "preview refresh", undefined, ({ resOutputsEvent }) => {
      if (resOutputsEvent) steps.push(resOutputsEvent.metadata);
    });
    if (fault)
      throw unreadable(
        fault,
        "This uses the credentials that the last `changeover up` stored. If they have changed, run that first.",
      );
    this.refreshed = { beforeRefresh: checkpoint, refreshesItself: true };
    this.first = Promise.resolve(refreshedBy(checkpoint, steps));
    return this.read();
  }

  /** Runs an operation that uses the providers' stored credentials. If it fails, it is tried once more with today's. */
  async withCredentials(operation: () => Promise<EngineFault[]>): Promise<EngineFault[]> {
    const { context } = this;
    const attempt = async (): Promise<EngineFault[]> => {
      const faults = await operation().catch((error) => (context.options.signal?.aborted ? [] : Promise.reject(error)));
      if (context.options.signal?.aborted) throw new Interrupted();
      return faults;
    };
    const faults = await attempt();
    if (faults.length === 0 || this.isRenewed) return faults;
    this.isRenewed = true;
    try {
      await renewProviders(context, readStack(await context.stack.export()));
    } catch (error) {
      if (!ChangeoverError.is(error) || error instanceof Interrupted) throw error;
      return faults;
    }
    return attempt();
  }

  /**
   * A run that was killed after its last write still holds the stack, and only an operation meets that lock and takes it
   * over. For a run with no update to make, this is one that changes nothing.
   */
  async clearDeadLock(): Promise<void> {
    if (this.hasLocked) return;
    const [, ...earlier] = runsIn(this.entries);
    const last = earlier.find(({ outcome }) => outcome !== "declined" && outcome !== "refused");
    const { root } = this.stored.checkpoint;
    if (last?.outcome !== "killed" || !root) return;
    await operate(this.context, "refresh", [root.urn], () => {});
    this.hasLocked = true;
  }

  async prepare(state: State, request: PlanRequest): Promise<PreparedPlan> {
    const { context, stored } = this;
    context.emit({ type: "activity", text: "Planning" });
    this.lessons = new Lessons();
    const result = await previewOnVersions(context, stored, state, {
      ...request,
      assumeStopped: this.stoppedNames(state),
    });
    refuseRecompiledFunctions(stored.newest.text, result.steps);
    const previewed: Goal = {
      units: result.units,
      params: request.params,
      // Not a copy: a value whose arguments a preview cannot know is read during a pass, and stored with its end.
      watched: context.watched,
      source: context.origin.source,
      suspects: request.suspects,
      keepFailed: context.options.keepFailed ?? false,
      deleteData: request.deleteData ?? [],
      assumeStopped: this.assumedStopped(result.state),
      skipRetire: this.skipped(result.state),
    };
    const whole = await withTriggers(context, stored, { state, request, result }, previewed);
    const plan = { ...planOf(context.stack.name, result, whole, stored), moved: movesIn(context, state) };
    if (!request.deleteData) return { plan, goal: whole, preview: result, request };
    const goal = withStops(
      request.target?.length ? withTargets(whole, result, stored, request.target) : whole,
      result,
      request,
    );
    return { plan: narrowed(plan, goal, result), goal, preview: result, request };
  }

  async plan(state: State): Promise<Goal> {
    const params: Record<string, Json> = state.ledger.params;
    this.prepared = await this.prepare(
      state,
      this.prepared?.request ?? { params, forced: new Map(), probes: true, deleteData: this.namedData(state) },
    );
    this.context.emit({ type: "plan", plan: this.prepared.plan });
    return this.prepared.goal;
  }

  execute: StackDriver["execute"] = async (pass, state, direct) => {
    const { context, stored, lessons } = this;
    await this.record({ kind: "pass", run: context.runId, purpose: pass.purpose });
    context.emit({ type: "activity", text: activities[pass.purpose] ?? "Applying" });
    this.hasLocked = true;
    this.isRenewed ||= pass.kind === "forward";
    return executePass(context, { pass, state, stored, preview: this.prepared?.preview, lessons }, direct, (...news) =>
      this.pauses.note(...news),
    );
  };

  /** Previews the program for a command that does not apply it. Unless it is `required`, a program that is refused gives nothing. */
  async tryPlan(state: State, forced: PlanRequest["forced"], required = false): Promise<PreparedPlan | undefined> {
    // Going back, or taking down, must not depend on a look-up, nor apply what one would find.
    Object.assign(this.context.watched, state.ledger.watched);
    return this.prepare(state, { params: state.ledger.params, forced, probes: false }).catch((error) => {
      if (required || !ChangeoverError.is(error) || error.exitCode !== 2) throw error;
      return undefined;
    });
  }

  async wait(milliseconds: number): Promise<void> {
    this.context.emit({ type: "warning", text: `The switch failed. It is tried again in ${milliseconds / 1000}s.` });
    await sleep(milliseconds, undefined, { signal: this.context.options.signal }).catch(() => {});
  }

  async outwait(generations: string[], milliseconds: number): Promise<void> {
    const time = formatDuration(Math.ceil(milliseconds / 1000) * 1000);
    const text = `Waiting ${time}, while clients may have a DNS record of ${generations.join(", ")} cached`;
    this.context.emit({ type: "activity", text });
    const { signal } = this.context.options;
    await sleep(milliseconds, undefined, { signal }).catch(() => Promise.reject(new Interrupted()));
  }

  now(): number {
    return this.context.now();
  }

  /**
   * See `Goal.deleteData`. `replace` names what serves, and nothing that was kept from before. The names are read once,
   * so that in a workflow they do not come to mean a later generation.
   */
  namedData(state: State): string[] {
    const { deleteData, replace } = this.context.options;
    this.deletable ??= [
      ...this.named(deleteData, "--delete-data", state),
      ...this.named(replace, "replace", state).filter((generation) => mayBeServing(state, generation)),
    ].map(({ birth }) => birth.name);
    return this.deletable;
  }

  /** `gen.name` of the generations that `--assume-stopped` names. Like data, they are named once. */
  stoppedNames(state: State): string[] {
    const { assumeStopped = [] } = this.context.options;
    const vague = assumeStopped.find((name) => state.generations.every(({ id }) => id !== name));
    if (vague !== undefined && !this.stopped) {
      const ids = this.named([vague], "--assume-stopped", state).map(({ id }) => `'${id}'`);
      throw new ChangeoverError(`--assume-stopped needs a generation, and "${vague}" has no number.`, {
        fix: `Name the one that you have stopped: ${ids.join(" or ")}.`,
      });
    }
    this.stopped ??= this.named(assumeStopped, "--assume-stopped", state).map(({ birth }) => birth.name);
    return this.stopped;
  }

  assumedStopped(state: State): string[] {
    return idsOf(state, this.stoppedNames(state));
  }

  /** The generations that `--skip-retire` names. A later plan of the run may find that some have gone. */
  skipped(state: State): string[] {
    this.unretired ??= this.named(this.context.options.skipRetire, "--skip-retire", state).map(
      ({ birth }) => birth.name,
    );
    return idsOf(state, this.unretired);
  }

  /** The generations that these names stand for. Each is a unit, a member such as "web[a]", or a generation such as "web 3". */
  named(names: string[] = [], what: string, state: State): Generation[] {
    return names.flatMap((name) => {
      const found = state.generations.filter(({ id, slot }) => [id, slot, recordOf(state, slot)?.unit].includes(name));
      if (found.length > 0) return found;
      const known = [...new Set(state.generations.map(({ slot }) => slot))];
      throw new ChangeoverError(
        `${what} names "${name}", and stack ${this.context.stack.name} has nothing of that name.`,
        {
          code: "not-found",
          fix: known.length > 0 ? `It has ${known.join(", ")}.` : "It has no units yet: run `changeover up`.",
        },
      );
    });
  }
}

/** What the generations with these `gen.name`s are called now. */
function idsOf({ generations }: State, names: string[]): string[] {
  return generations.filter(({ birth }) => names.includes(birth.name)).map(({ id }) => id);
}

function unreadable({ urn, message }: EngineFault, fix: string): ChangeoverError {
  return new ChangeoverError(`${urn ? labelOf(urn) : "The stack"} cannot be read from the cloud: ${message}`, {
    code: "cloud-unreadable",
    fix,
    exitCode: 1,
  });
}
