// A workflow's plans and applies, which are those of `up` with other params.
import { recover } from "../../core/converge";
import { canonical, type Json, mapSecrets, secretsIn } from "../../core/data";
import { ChangeoverError, Interrupted } from "../../core/errors";
import { openSlots } from "../../core/state";
import type { Settlement, Values } from "../../core/workflow/notes";
import type { Apply } from "../../core/workflow/replay";
import { digest } from "../../format/fingerprint";
import { apply, requestFor } from "../commands/up";
import { failureFrom } from "../pass/execute";
import { groundworkOf, identityOf } from "../review/identity";
import type { PreparedPlan, PulumiStackDriver } from "../stack-driver";

/** The files that the program reads are left out, since a workflow's own steps may write them. */
function basisOf({ stored, context }: PulumiStackDriver, prepared: PreparedPlan): string {
  return digest({ ...identityOf(groundworkOf(stored, context.stack.project), prepared), data: undefined });
}

export class Plans {
  /** The last prepared, until an apply begins. `aged`: a step has run since, and could have made it stale. */
  private latest: { prepared: PreparedPlan; basis: string; aged?: boolean } | undefined;
  private queue: Promise<unknown> = Promise.resolve();
  private switchUnconfirmed = false;

  constructor(private readonly driver: PulumiStackDriver) {}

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
        const { prepared, basis } = await this.prepare(params);
        return { result: { plan: this.driver.context.redact(prepared.plan), basis } as unknown as Json };
      }),
    );
    this.queue = planning.catch(() => {});
    return planning;
  }

  /** `begin` stores that the stack may have been changed. */
  apply(order: Apply, begin: () => Promise<void>): Promise<Settlement> {
    const { driver } = this;
    const { params, changes, restores } = order;
    const { ledger } = driver.stored.state;
    const isSettled = openSlots({ ledger }).length === 0;
    if (restores && isSettled && canonical(ledger.params) === canonical(params))
      return Promise.resolve({ result: params });
    const values = Object.entries(changes).map(
      ([name, value]) => ` ${name}=${JSON.stringify(mapSecrets(value, () => "[secret]"))}`,
    );
    driver.context.emit({
      type: "activity",
      text: restores ? "Putting the params back as they were before the last apply" : `Applying${values.join(",")}`,
    });
    return this.settling(async () => {
      const { latest } = this;
      const isAtHand = latest && latest.basis === order.basis && (!latest.aged || order.recheck === false);
      const { prepared, basis } = isAtHand ? latest : await this.prepare(params);
      this.latest = undefined;
      // An apply that has begun has changed the stack itself, and is finished as `up` would finish it.
      if (order.basis !== undefined && order.basis !== basis && !order.begun) {
        throw new ChangeoverError("The plan is stale: the stack or the program has changed since it was made.", {
          code: "plan-stale",
          fix: "Plan again, and apply that.",
        });
      }
      await begin();
      const ending = await apply(driver, prepared, {
        stored: driver.stored,
        state: prepared.preview.state,
        switchUnconfirmed: this.switchUnconfirmed,
      });
      if (!ending) throw new ChangeoverError("The plan was declined.", { code: "plan-refused" });
      this.switchUnconfirmed &&= ending.failures.length > 0;
      if (ending.failures.length === 0) return { result: params };
      await this.refreshUpdates(prepared);
      return { failures: ending.failures };
    });
  }

  /** An update that reports a failure may have taken effect, and the way back undoes only what the stack knows of. */
  private async refreshUpdates({ plan }: PreparedPlan): Promise<void> {
    const { driver } = this;
    const urns = plan.resources.filter(({ action }) => action === "update").map(({ urn }) => urn);
    if (urns.length === 0) return;
    await driver.refresh(urns).catch((error) => {
      if (!ChangeoverError.is(error) || error.exitCode !== 1) throw error;
      driver.context.say(
        "warning",
        `${error.message} The failed update may have taken effect: run \`up --refresh\` later.`,
      );
    });
    await driver.read();
  }

  private async prepare(params: Values): Promise<{ prepared: PreparedPlan; basis: string }> {
    const { driver } = this;
    driver.context.mask(secretsIn(params));
    this.latest = undefined;
    const { state, switchUnconfirmed } = await recover(driver);
    this.switchUnconfirmed ||= switchUnconfirmed;
    const prepared = await driver.prepare(state, { ...requestFor(driver, state, true), params });
    const waiting = prepared.goal.units.find(({ waits }) => waits);
    if (waiting) {
      throw new ChangeoverError(
        `${waiting.name} would wait to be promoted, and a workflow's apply cannot stop halfway.`,
        {
          code: "plan-refused",
          fix: "Promote or discard what waits first. To wait for a person in a workflow, use wf.approve.",
        },
      );
    }
    this.latest = { prepared, basis: basisOf(driver, prepared) };
    return this.latest;
  }

  /** A refused plan is a failure that the workflow hears of. Being stopped or locked out is not: it is tried again. */
  private async settling(act: () => Promise<Settlement>): Promise<Settlement> {
    const { context } = this.driver;
    const settlement = await act().catch((error): Settlement => {
      if (!ChangeoverError.is(error) || error.exitCode !== 2) throw error;
      return { failures: [failureFrom(error)] };
    });
    if (!settlement.failures) return settlement;
    if (context.options.signal?.aborted) throw new Interrupted();
    return context.redact(settlement);
  }
}
