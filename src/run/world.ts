// The core's World, on a real stack.
import { setTimeout as sleep } from "node:timers/promises";
import type { World } from "../core/converge";
import { canonical, type Json, secretsIn } from "../core/data";
import { ChangeoverError } from "../core/errors";
import type { Goal } from "../core/goal";
import type { Outcome, Pass } from "../core/pass";
import { type Generation, recordOf, type State } from "../core/state";
import type { Venue } from "../core/venue";
import type { Checkpoint } from "../pulumi/checkpoint";
import { secretStrings } from "../pulumi/secrets";
import { Stored } from "../pulumi/stored";
import { generationTypeOf, isBookkeeping, labelOf } from "../pulumi/urn";
import type { Context } from "./context";
import { operate } from "./engine/operate";
import type { Plan } from "./events";
import { countersIn, type Entry, runsIn } from "./journal/history";
import { perform } from "./pass/perform";
import { planOf } from "./planning/plan";
import { type Inquiry, type Survey, survey } from "./planning/survey";
import { movesIn, withTriggers } from "./planning/triggered";

/** A plan, with all that is needed to apply it. */
export interface Proposal {
  plan: Plan;
  goal: Goal;
  survey: Survey;
  inquiry: Inquiry;
}

const activities: Record<Pass["purpose"], string | undefined> = {
  apply: undefined,
  tidy: "Removing what is no longer needed",
  finish: "Finishing a switch that was cut short",
  back: "Going back",
  rollback: "Going back",
  destroy: undefined,
};

export class StackWorld implements World {
  stored!: Stored;
  /** The proposal that passes are carrying out. */
  proposal: Proposal | undefined;
  private forwardPasses = 0;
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

  async propose(state: State, inquiry: Inquiry): Promise<Proposal> {
    const { context, stored } = this;
    context.emit({ type: "activity", text: "Planning" });
    const result = await survey(context, stored, state, inquiry);
    const surveyed: Goal = {
      units: result.units,
      params: inquiry.params,
      // Not a copy: a value whose arguments a preview cannot know is read during a pass, and stored with its end.
      watched: context.watched,
      suspects: inquiry.suspects,
      keepFailed: context.options.keepFailed ?? false,
      skipRetire: this.named(context.options.skipRetire, "--skip-retire", result.state).map(({ id }) => id),
    };
    const goal = await withTriggers(context, stored, { state, inquiry, result }, surveyed);
    const plan = { ...planOf(context.stack.name, result, goal, stored), moved: movesIn(context, state) };
    return { plan, goal, survey: result, inquiry };
  }

  async plan(state: State): Promise<Goal> {
    const params: Record<string, Json> = state.ledger.params;
    this.proposal = await this.propose(state, this.proposal?.inquiry ?? { params, demands: new Map(), probes: true });
    this.context.emit({ type: "plan", plan: this.proposal.plan });
    return this.proposal.goal;
  }

  async perform(
    pass: Pass,
    state: State,
    direct: (venue: Venue) => Promise<Outcome>,
  ): Promise<Omit<Outcome, "committed">> {
    const { context, stored, extraTargets } = this;
    // A lease that has been lost shows only at the next write, so there is one before each pass.
    await this.record({ kind: "pass", run: context.runId, purpose: pass.purpose });
    context.emit({ type: "activity", text: activities[pass.purpose] ?? "Applying" });
    this.hasLocked = true;
    if (pass.kind === "forward") this.forwardPasses++;
    const moreToCome = this.proposal?.goal.units.some(({ moves }) => moves.length > this.forwardPasses) ?? false;
    return perform({ context, stored, state, pass, survey: this.proposal?.survey, extraTargets, moreToCome }, direct);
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
