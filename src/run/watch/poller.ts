// Polls without the claim. The program is loaded once, in a preview, and outlives that, so that a poll costs only a read
// of the stack.
import { rmSync } from "node:fs";
import * as path from "node:path";
import { baselineWith, lastGood, liveGenerations } from "../../core/baseline";
import { usualClaimTime } from "../../core/claim/terms";
import { canonical } from "../../core/data";
import { ChangeoverError } from "../../core/errors";
import type { PlanRequest } from "../../core/planning/request";
import { servedOf } from "../../core/served";
import type { Stored } from "../../core/stack/stored";
import { type Generation, liveIn, recordOf, type State, slotsOf } from "../../core/state";
import { type Round, roundOf, type Sighted, stampOf, type WatchedUnit, wayBackFrom } from "../../core/watch/round";
import { pick } from "../../core/watch/versions";
import { Context } from "../context";
import type { Execution } from "../engine/execution";
import { PulumiClaimBackend } from "../journal/backend";
import type { PreviewOptions } from "../options";
import { previewProgram } from "../planning/preview";
import { PulumiStackDriver } from "../stack-driver";

/** After this long the program is loaded again, with fresh credentials. */
const shift = 3_600_000;

/** A preview in which the program gets the values and the outputs that are live. */
export function asDeployed(state: State): PlanRequest {
  const { ledger } = state;
  const baseline = baselineWith(state, { ...ledger.watched, ...lastGood(ledger) }, liveGenerations(state));
  return { params: ledger.params, forced: new Map(), probes: false, pinned: { baseline, unsettled: [] } };
}

/** Differs if the program would be given anything else. */
export function contentOf({ checkpoint, newest }: Stored): string {
  return canonical([newest.text, checkpoint.resources.map(({ urn, id, outputs }) => [urn, id, outputs])]);
}

export async function holderIn(context: Context): Promise<Sighted["holder"]> {
  const backend = new PulumiClaimBackend(context);
  const claim = backend.claimIn(await backend.read());
  if (!claim || claim.fate === "dead") return undefined;
  // On Pulumi Cloud, a run cannot renew its claim while its own update is open.
  const lasts = backend.isHosted ? shift : (claim.claimTime ?? usualClaimTime);
  return { text: claim.holder, isRunning: claim.fate === "alive" || Math.abs(Date.now() - claim.renewedAt) < lasts };
}

/** Runs `act` on a stack that it only reads, and keeps none of its steps' logs. */
export function looking<T>(options: PreviewOptions, act: (driver: PulumiStackDriver) => Promise<T>): Promise<T> {
  // On Pulumi Cloud, a preview may have to wait for the account's one update.
  return Context.use({ ...options, waitForLock: "1h" }, (context) =>
    act(new PulumiStackDriver(context, [], async () => {}, undefined)).finally(() =>
      rmSync(path.join(context.logRoot, context.runId), { recursive: true, force: true }),
    ),
  );
}

/** A run may have stopped these on purpose. */
function isChanging(state: State, slot: string): boolean {
  const { switching, live = 0, marks } = recordOf(state, slot) ?? {};
  return switching !== undefined || marks?.[live]?.updating === true;
}

class Poller {
  private readonly loaded: Stored;

  constructor(
    private readonly driver: PulumiStackDriver,
    private readonly execution: Execution,
    private readonly units: WatchedUnit[],
  ) {
    this.loaded = driver.stored;
  }

  /** Returns nothing if the program must be loaded again. While a run goes on, the one that is loaded serves. */
  async round(): Promise<Round | undefined> {
    const { driver, execution, units, loaded } = this;
    const { context, stored } = driver;
    const { state } = stored;
    const isChanged = stored !== loaded && contentOf(stored) !== contentOf(loaded);
    const isUnsettled =
      isChanged ||
      state.ledger.bases ||
      state.ledger.workflow ||
      state.generations.some(({ slot }) => isChanging(state, slot));
    let holder = isUnsettled ? await holderIn(context) : undefined;
    if (isChanged && !holder?.isRunning) return undefined;

    const isOff = (now: State, slot: string): boolean => holder?.isRunning === true && isChanging(now, slot);
    const live = liveGenerations(state).filter(({ slot }) => !isOff(state, slot));
    const confirmable = (now: State): WatchedUnit[] => units.filter((unit) => this.isAsLoaded(now, unit));
    const [sightings, checked, confirmed] = await Promise.all([
      execution.call("lookAgain"),
      Promise.all(live.map((generation) => this.check(state, generation))),
      Promise.all(confirmable(state).map((unit) => this.confirm(unit))),
    ]);
    let health: Sighted["health"] = Object.assign({}, ...checked);
    let confirms: Sighted["confirms"] = Object.assign({}, ...confirmed);
    if (
      !Object.values({ ...health, ...confirms }).some(
        (seen) => seen !== "healthy" && seen !== "unknown" && seen !== null,
      )
    )
      return roundOf(state, units, { ...sightings, health, confirms, holder }, context.now());

    // A run that began after the stack was read may have caused the failure.
    const [{ state: after }, since] = await Promise.all([driver.read(), holderIn(context)]);
    holder = since;
    if (!holder?.isRunning && stampOf(after) !== stampOf(loaded.state)) return undefined;
    health = pick(health, (id) => after.generations.some((each) => each.id === id && !isOff(after, each.slot)));
    confirms = pick(confirms, (name) => confirmable(after).some((unit) => unit.name === name));
    return roundOf(after, units, { ...sightings, health, confirms, holder }, context.now());
  }

  /** Whether the arguments of the unit's confirm steps still name what serves. */
  private isAsLoaded(now: State, { name, linked }: WatchedUnit): boolean {
    const isSame = (slot: string): boolean =>
      !isChanging(now, slot) && recordOf(now, slot)?.live === recordOf(this.loaded.state, slot)?.live;
    const isLive = slotsOf(now, name).some((slot) => recordOf(now, slot)?.live !== undefined);
    return isLive && linked.flatMap((unit) => slotsOf(now, unit)).every(isSame);
  }

  /** The kept generation is asked only when it is needed. */
  private async check(state: State, generation: Generation): Promise<Sighted["health"]> {
    const { id, slot, seal, lost } = generation;
    const unit = this.units.find(({ name }) => name === recordOf(state, slot)?.unit);
    if (!unit) return {};
    const ask = (each: Generation): Promise<Sighted["health"][string]> =>
      this.execution.call("health", servedOf(state.ledger, each), false);
    // A fleet may have a health check in place of verify steps.
    const hasChecks = unit.hasHealth || seal?.steps.some(({ phase }) => phase === "verify");
    const health = lost ? "dead" : hasChecks ? await ask(generation) : "unknown";
    const kept = health === "dead" && unit.heal ? wayBackFrom(state, this.units, generation) : undefined;
    return { [id]: health, ...(kept && { [kept.id]: await ask(kept) }) };
  }

  private async confirm({ name }: WatchedUnit): Promise<Sighted["confirms"]> {
    const { state } = this.loaded;
    const live = slotsOf(state, name).flatMap((slot) => liveIn(state, slot) ?? []);
    const answering = live.map((generation) => servedOf(state.ledger, generation));
    const { results, failures } = await this.execution.call("confirm", name, true, answering);
    const [failure] = failures;
    if (failure?.inconclusive || (!failure && Object.keys(results).length === 0)) return {};
    return {
      [name]: failure ? `${failure.step}: ${failure.message.replace(/^.*?Last seen: /, "").split("\n")[0]}` : null,
    };
  }
}

async function checkDeclared(execution: Execution, workflows: string[]): Promise<void> {
  const declared = ((await execution.idle()).workflows ?? []).map(({ name }) => name);
  const missing = workflows.find((name) => !declared.includes(name));
  if (missing === undefined) return;
  throw new ChangeoverError(`A schedule or webhook runs the workflow "${missing}", which the program does not have.`, {
    code: "not-found",
    fix: `It has ${declared.join(", ") || "none"}.`,
  });
}

/** Polls again each time that `hear` resolves, until the stack changes or the shift is over. The program must have `workflows`. */
export function poll(
  options: PreviewOptions,
  workflows: string[],
  hear: (round: Round) => Promise<void>,
): Promise<void> {
  return looking(options, async (driver) => {
    const { context } = driver;
    const stored = await driver.read();
    await previewProgram(context, stored, stored.state, asDeployed(stored.state), async (execution, { units }) => {
      await checkDeclared(execution, workflows);
      const [fault] = await execution.end(true);
      if (fault) throw new ChangeoverError(fault.message);
      const poller = new Poller(driver, execution, units);
      for (let round = await poller.round(); round; round = await poller.round()) {
        await execution.during(hear(round));
        if (Date.now() - context.startedAt > shift && !round.holder?.isRunning) return;
        await driver.read();
      }
    });
  });
}
