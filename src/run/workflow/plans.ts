// A workflow's plans and applies, which are those of `up` with other params.
import { recover } from "../../core/converge";
import { canonical, type Json, mapSecrets, secretsIn } from "../../core/data";
import { decode, sealSchema } from "../../core/decode";
import { ChangeoverError } from "../../core/errors";
import type { Settlement, Values } from "../../core/workflow/notes";
import type { Apply } from "../../core/workflow/replay";
import { digest } from "../../program/fingerprint";
import { types } from "../../program/protocol";
import { plain } from "../../pulumi/secrets";
import { isBookkeeping, typeOf } from "../../pulumi/urn";
import { apply, inquiryFor } from "../commands/up";
import { Interrupted } from "../engine/execution";
import { failureFrom } from "../pass/perform";
import type { Proposal, StackWorld } from "../world";

/** What a plan rests on: the stack, and all that the program would make of it. The same from any folder, at any time. */
function basisOf({ stored }: StackWorld, { plan, survey, goal }: Proposal): string {
  const stack = stored.checkpoint.resources
    .filter(({ urn }) => !isBookkeeping(urn))
    .map(({ urn, id, inputs, outputs }) => canonical([urn, id, inputs, outputs]));
  const program = [...survey.registrations.values()].flatMap(({ urn, inputs }) => {
    if (typeOf(urn) === types.seal)
      return canonical([urn, decode(sealSchema, plain(inputs.record ?? null), urn).fingerprint.digests]);
    const changes = survey.steps.get(urn)?.some(({ op }) => op !== "same" && op !== "read");
    return changes && !isBookkeeping(urn) ? canonical([urn, inputs]) : [];
  });
  const units = plan.units.map(({ why: _, ...change }) => change);
  const moves = [...units, ...plan.resources, ...plan.cleanup].map(canonical);
  return digest([stack.sort(), program.sort(), moves.sort(), stored.state.ledger.params, goal.params]);
}

export class Plans {
  /** The last proposal, until an apply begins. `aged`: a step has run since, and could have made it stale. */
  private latest: { proposal: Proposal; basis: string; aged?: boolean } | undefined;
  private queue: Promise<unknown> = Promise.resolve();
  private doubt = false;

  constructor(private readonly world: StackWorld) {}

  /** The workflow has done something else since its last plan. */
  age(): void {
    if (this.latest) this.latest.aged = true;
  }

  /** Resolves when no plan is being made. */
  async rest(): Promise<void> {
    await this.queue;
  }

  plan(params: Values): Promise<Settlement> {
    const planning = this.queue.then(() =>
      this.settling(async () => {
        const { proposal, basis } = await this.propose(params);
        return { result: { plan: this.world.context.redact(proposal.plan), basis } as unknown as Json };
      }),
    );
    this.queue = planning.catch(() => {});
    return planning;
  }

  /** `begin` stores that the stack may have been changed. */
  apply(order: Apply, begin: () => Promise<void>): Promise<Settlement> {
    const { world } = this;
    const { params, changes, restores } = order;
    const { ledger } = world.stored.state;
    const isSettled = Object.values(ledger.slots).every(({ switching }) => !switching);
    if (restores && isSettled && canonical(ledger.params) === canonical(params))
      return Promise.resolve({ result: params });
    const values = Object.entries(changes).map(
      ([name, value]) => ` ${name}=${JSON.stringify(mapSecrets(value, () => "[secret]"))}`,
    );
    world.context.emit({
      type: "activity",
      text: restores ? "Putting the params back as they were before the last apply" : `Applying${values.join(",")}`,
    });
    return this.settling(async () => {
      const { latest } = this;
      const isAtHand = latest && latest.basis === order.basis && (!latest.aged || order.recheck === false);
      const { proposal, basis } = isAtHand ? latest : await this.propose(params);
      this.latest = undefined;
      // An apply that has begun has changed the stack itself, and is finished as `up` would finish it.
      if (order.basis !== undefined && order.basis !== basis && !order.begun) {
        throw new ChangeoverError("The plan is stale: the stack or the program has changed since it was made.", {
          fix: "Plan again, and apply that.",
        });
      }
      await begin();
      const ending = await apply(world, proposal, { state: proposal.survey.state, doubt: this.doubt });
      if (!ending) throw new ChangeoverError("The plan was declined.");
      this.doubt &&= ending.failures.length > 0;
      if (ending.failures.length === 0) return { result: params };
      await this.refreshUpdates(proposal);
      return { failures: ending.failures };
    });
  }

  /** An update that reports a failure may have taken effect, and the way back undoes only what the stack knows of. */
  private async refreshUpdates({ plan }: Proposal): Promise<void> {
    const { world } = this;
    const urns = plan.resources.filter(({ action }) => action === "update").map(({ urn }) => urn);
    if (urns.length === 0) return;
    await world.refreshOnly(urns).catch((error) => {
      if (!ChangeoverError.is(error) || error.exitCode !== 1) throw error;
      world.context.say(
        "warning",
        `${error.message} The failed update may have taken effect: run \`up --refresh\` later.`,
      );
    });
    await world.read();
  }

  private async propose(params: Values): Promise<{ proposal: Proposal; basis: string }> {
    const { world } = this;
    world.context.mask(secretsIn(params));
    this.latest = undefined;
    const { state, doubt } = await recover(world);
    this.doubt ||= doubt;
    const proposal = await world.propose(state, { ...inquiryFor(world, state, true), params });
    this.latest = { proposal, basis: basisOf(world, proposal) };
    return this.latest;
  }

  /** A refused plan is a failure that the workflow hears of. Being stopped or locked out is not: it is tried again. */
  private async settling(act: () => Promise<Settlement>): Promise<Settlement> {
    const { context } = this.world;
    const settlement = await act().catch((error): Settlement => {
      if (!ChangeoverError.is(error) || error.exitCode !== 2) throw error;
      return { failures: [failureFrom(error)] };
    });
    if (!settlement.failures) return settlement;
    if (context.options.signal?.aborted) throw new Interrupted();
    return context.redact(settlement);
  }
}
