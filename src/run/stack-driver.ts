// The core's StackDriver, on a real stack.
import { setTimeout as sleep } from "node:timers/promises";
import type { StackDriver } from "../core/converge";
import { canonical, type Json, secretsIn } from "../core/data";
import { ChangeoverError } from "../core/errors";
import type { Goal } from "../core/goal";
import type { Outcome, Pass } from "../core/pass";
import type { PassDriver } from "../core/pass-driver";
import { generationTypeOf, isBookkeeping, labelOf } from "../core/stack/urn";
import { secretStrings } from "../core/stack/values";
import { type Generation, recordOf, type State } from "../core/state";
import type { Checkpoint } from "../pulumi/checkpoint";
import { Stored } from "../pulumi/stored";
import type { Context } from "./context";
import { operate } from "./engine/operate";
import type { Plan } from "./events";
import { countersIn, type Entry, runsIn } from "./journal/history";
import { perform } from "./pass/execute";
import { planOf } from "./planning/plan";
import { type PlanRequest, type Preview, previewProgram } from "./planning/preview";
import { movesIn, withTriggers } from "./planning/triggered";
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
  finish: "Finishing a switch that was cut short",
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
  private readonly extraTargets: string[] = [];

  /** `first` is a read that has been started already. `record` stores a journal entry. */
  constructor(
    readonly context: Context,
    readonly entries: Entry[],
    readonly record: (entry: Entry) => Promise<void>,
    private first: Promise<Checkpoint> | undefined,
  ) {}

  async read(): Promise<State> {
    const { context } = this;
    const reading = this.first ?? context.stack.export();
    this.first = undefined;
    this.stored = new Stored(await reading, countersIn(this.entries));
    const { checkpoint, state } = this.stored;
    const theirs = checkpoint.resources.filter(({ urn }) => !isBookkeeping(urn));
    context.mask(theirs.flatMap(({ inputs = {}, outputs = {} }) => secretStrings([inputs, outputs])));
    context.mask(state.generations.flatMap(({ seal }) => secretsIn(seal?.outputs)));
    context.mask(secretsIn(state.ledger.watched));
    return state;
  }

  async refresh(): Promise<{ doubt: boolean }> {
    const { state, checkpoint } = this.stored;
    const open = state.generations.filter(({ slot }) => recordOf(state, slot)?.switching);
    const cutShort = checkpoint.pending.filter(({ type }) => type !== "creating").map(({ resource }) => resource.urn);
    const urns = [...new Set([...this.stored.readersOf(open), ...cutShort])].filter(
      (urn) => checkpoint.get(urn)?.custom,
    );
    const changed = await this.refreshOnly(urns);
    const updates = checkpoint.pending.filter(
      ({ type, resource }) => type === "updating" && !generationTypeOf(resource.urn),
    );
    return { doubt: updates.some(({ resource }) => !changed.has(resource.urn)) };
  }

  /** Refreshes these resources, or all. Returns those whose outputs differed. */
  async refreshOnly(urns: string[] | undefined): Promise<Set<string>> {
    const { context } = this;
    const changed = new Set<string>();
    if (urns?.length !== 0) context.emit({ type: "activity", text: "Asking the cloud where things stand" });
    const [fault] = await operate(context, "refresh", urns, ({ resOutputsEvent }) => {
      const step = resOutputsEvent?.metadata;
      if (step && canonical(step.old?.outputs) !== canonical(step.new?.outputs)) changed.add(step.urn);
    });
    if (!fault) return changed;
    throw new ChangeoverError(
      `${fault.urn ? labelOf(fault.urn) : "The stack"} cannot be read from the cloud: ${fault.message}`,
      {
        fix: "Nothing was deleted. Run the same command again when the cloud answers.",
        exitCode: 1,
      },
    );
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
    const result = await previewProgram(context, stored, state, request);
    refuseRecompiledFunctions(stored.newest.text, result.steps);
    const previewed: Goal = {
      units: result.units,
      params: request.params,
      // Not a copy: a value whose arguments a preview cannot know is read during a pass, and stored with its end.
      watched: context.watched,
      suspects: request.suspects,
      keepFailed: context.options.keepFailed ?? false,
      skipRetire: this.named(context.options.skipRetire, "--skip-retire", result.state).map(({ id }) => id),
    };
    const goal = await withTriggers(context, stored, { state, request, result }, previewed);
    const plan = { ...planOf(context.stack.name, result, goal, stored), moved: movesIn(context, state) };
    return { plan, goal, preview: result, request };
  }

  async plan(state: State): Promise<Goal> {
    const params: Record<string, Json> = state.ledger.params;
    this.prepared = await this.prepare(state, this.prepared?.request ?? { params, forced: new Map(), probes: true });
    this.context.emit({ type: "plan", plan: this.prepared.plan });
    return this.prepared.goal;
  }

  async perform(
    pass: Pass,
    state: State,
    direct: (driver: PassDriver) => Promise<Outcome>,
  ): Promise<Omit<Outcome, "committed">> {
    const { context, stored, extraTargets } = this;
    // A lease that has been lost shows only at the next write, so there is one before each pass.
    await this.record({ kind: "pass", run: context.runId, purpose: pass.purpose });
    context.emit({ type: "activity", text: activities[pass.purpose] ?? "Applying" });
    this.hasLocked = true;
    return perform({ context, stored, state, pass, preview: this.prepared?.preview, extraTargets }, direct);
  }

  async wait(milliseconds: number): Promise<void> {
    this.context.emit({ type: "warning", text: `The switch failed. It is tried again in ${milliseconds / 1000}s.` });
    await sleep(milliseconds, undefined, { signal: this.context.options.signal }).catch(() => {});
  }

  now(): number {
    return Date.now();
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
          fix: known.length > 0 ? `It has ${known.join(", ")}.` : "It has no units yet: run `changeover up`.",
        },
      );
    });
  }
}
