// Turns the watcher's work into an ordinary run.
import { lastGood } from "../../core/baseline";
import type { Ending } from "../../core/converge";
import { ChangeoverError, messageOf } from "../../core/errors";
import { urnsAround } from "../../core/evidence";
import { mark } from "../../core/ledger";
import type { PlanRequest } from "../../core/planning/request";
import { waitingIn } from "../../core/promotion";
import { type Health, servedOf } from "../../core/served";
import { type Generation, recordOf, slotOf, slotsOf } from "../../core/state";
import { objectionToReturn } from "../../core/watch/health";
import type { Report } from "../../core/watch/policy";
import type { Program } from "../../core/watch/programs";
import { isReleaseAtFault } from "../../core/watch/releases";
import { stampOf } from "../../core/watch/round";
import { pick, skipping } from "../../core/watch/versions";
import type { Work } from "../../core/watch/work";
import { readStack } from "../../format/stack";
import { status } from "../commands/inspect";
import { goBack } from "../commands/rollback";
import { apply, requestFor, startOf } from "../commands/up";
import { Context } from "../context";
import { storeLedger } from "../engine/store-ledger";
import type { Event, Plan, Result } from "../events";
import { locked } from "../journal/locked";
import type { RunOptions } from "../options";
import { previewProgram } from "../planning/preview";
import { namesReadBy, skipNotice } from "../planning/undo";
import type { PulumiStackDriver } from "../stack-driver";
import { resume, run } from "../workflow";
import { asDeployed } from "./poller";

/** `isRefused`: nothing was changed, and another program may do better. */
export type Attempt = Report & { isRefused?: boolean };

const endings: Record<Result["outcome"], Report["ending"]> = {
  done: "done",
  interrupted: "interrupted",
  failed: "failed",
  declined: "failed",
  aborted: "failed",
  stuck: "stuck",
  waiting: "stuck",
  halted: "stuck",
};

/** Only what the run has read from the cloud is called serving. */
export function textOf({ failures, seen, status: { units, workflow } }: Result): string {
  const serving = units.flatMap(({ unit, member, generations }) =>
    generations.filter(({ serving }) => serving).map(({ number }) => `${slotOf(unit, member)} ${number}`),
  );
  const faults = failures.map(({ subject, step, message, phase, fix }) =>
    [[subject, step, message.split("\n")[0]].filter(Boolean).join(": "), needsPerson(phase) && fix]
      .filter(Boolean)
      .join(" "),
  );
  if (workflow?.question) faults.push(`The workflow asks: ${workflow.question.text}`);
  const list = (title: string, ids: string[]): string[] => (ids.length > 0 ? [`${title}: ${ids.join(", ")}.`] : []);
  return [
    ...faults,
    ...list(
      "Serving now",
      serving.filter((id) => seen.includes(id)),
    ),
    ...list(
      "As recorded, and not looked at in this run",
      serving.filter((id) => !seen.includes(id)),
    ),
    ...(serving.length === 0 ? ["No generation is recorded as live."] : []),
  ].join(" ");
}

/** A server that cannot be shown to have stopped is never assumed to have. */
function needsPerson(phase: string): boolean {
  return phase === "handOver";
}

class Run {
  /** Set if the run found no cause to change anything. */
  calledOff: Omit<Report, "built"> | undefined;
  /** What a person should know besides the result. */
  readonly notices: string[] = [];
  private waiting: Generation[] = [];

  constructor(
    private readonly work: Work,
    private readonly program: Program,
  ) {}

  /** No plan of the watcher's may promote or discard a candidate. */
  approves({ units, cleanup }: Plan): boolean {
    const touched = this.waiting.find(
      ({ id, slot }) =>
        cleanup.some(({ generation }) => generation === id) ||
        units.some((each) => slotOf(each.unit, each.member) === slot && each.action !== "same"),
    );
    if (!touched || this.work.kind === "heal" || this.work.kind === "repair") return true;
    this.notices.push(`Its plan would promote or discard ${touched.id}, which waits for a person.`);
    return false;
  }

  async start(context: Context): Promise<Result> {
    const { work } = this;
    Object.assign(context.watched, work.values);
    if (work.kind === "job" && work.job.task.command === "run") {
      const { task, resumes } = work.job;
      const { state } = readStack(await context.stack.export());
      this.waiting = waitingIn(state);
      const begun = resumes && (await status(context)).workflow?.name === task.workflow;
      return begun ? resume(context) : run(context, task.workflow, task.args);
    }
    const slots = work.kind === "return" ? work.from.map((id) => id.replace(/ \d+$/, "")) : [];
    const command = work.kind === "return" ? `rollback ${slots.join(" ")}` : work.isFull ? "up" : "up --only-triggered";
    return locked(context, command, async (driver) => {
      const { state } = await driver.read();
      this.waiting = waitingIn(state);
      if (stampOf(state) !== work.stamp) return this.callOff("stale", "Another run has changed the stack meanwhile.");
      const ending = await (work.kind === "return" ? this.goBack(driver, work, slots) : this.goOn(driver));
      const left = waitingIn(driver.stored.state).filter(({ id }) => this.waiting.every((each) => each.id !== id));
      if (left.length > 0 && ending?.failures.length === 0)
        this.calledOff = {
          ending: "offered",
          text: `${left.map(({ id }) => id).join(", ")} was verified and left for \`changeover promote\`.`,
        };
      return ending;
    });
  }

  private callOff(ending: Report["ending"], text: string): undefined {
    this.calledOff = { ending, text };
    return undefined;
  }

  /** The kept generations are asked first, so that a network which has just come back cannot make a live one look dead. */
  private async goBack(
    driver: PulumiStackDriver,
    work: Work & { kind: "return" },
    slots: string[],
  ): Promise<Ending | undefined> {
    const { context, stored } = driver;
    const { state } = stored;
    const among = (ids: string[]): Generation[] => state.generations.filter(({ id }) => ids.includes(id));
    const from = among(work.from);
    const health: Record<string, Health> = {};
    await previewProgram(context, stored, state, asDeployed(state), async (execution) => {
      const ask = async (each: Generation): Promise<void> => {
        health[each.id] = await execution.call("health", servedOf(state.ledger, each), false);
      };
      await Promise.all(among(work.to).map(ask));
      await Promise.all(from.map(ask));
    });
    await driver.refresh(stored.managedIn(from));
    const lost = (await driver.read()).state.generations.filter((each) => each.lost).map(({ id }) => id);
    for (const id of lost) health[id] = "dead";
    this.calledOff = objectionToReturn(work, health);
    if (this.calledOff) return undefined;
    // A dead server cannot run its retire steps.
    return goBack(driver, slots, {
      skips: isReleaseAtFault(from, lost, context.now()),
      notices: this.notices,
      marked: (ledger) => from.reduce((before, { slot, number }) => mark(before, slot, number, { dead: true }), ledger),
    });
  }

  private async goOn(driver: PulumiStackDriver): Promise<Ending | undefined> {
    const { work, program } = this;
    const { context } = driver;
    let start = await startOf(driver);
    const suspect = start.state.generations.find(({ id }) => work.kind === "heal" && id === work.suspect);
    const unit = work.kind === "repair" ? work.unit : suspect && recordOf(start.state, suspect.slot)?.unit;
    const beforeRefresh = start.stored.checkpoint;
    const looks = unit !== undefined && (work.kind === "repair" || (work.kind === "heal" && work.lost));
    if (looks) {
      await driver.refresh(urnsAround(start.stored, start.state, slotsOf(start.state, unit)));
      const stored = await driver.read();
      start = { ...start, stored, state: stored.state };
    }
    const { state } = start;
    const good = lastGood(state.ledger);
    const fallback = (work.kind === "heal" && work.fallback) || {};
    const read = suspect ? await namesReadBy(driver, state, suspect.slot, fallback) : [];
    const older = pick(fallback, (name) => read.includes(name));
    Object.assign(context.watched, older);
    // Another program stands in for the deployed one only where it shows no change from it.
    const [deployed] = work.programs.filter((each) => each !== "folder");
    const request: PlanRequest = {
      ...requestFor(driver, state, true),
      ...(looks && { beforeRefresh }),
      ageless: work.kind !== "upkeep" && work.kind !== "job",
      suspects: suspect ? [suspect.id] : [],
      watcher: {
        source: program === "folder" || program.dirty ? deployed : program,
        isDeployed: program !== "folder" && !program.dirty && work.kind !== "release",
        heals: unit === undefined ? [] : [unit],
      },
    };
    const prepared = await driver.prepare(state, request);
    const isForced = prepared.goal.units.some(({ slots }) =>
      slots.some(({ slot, change }) => slot === suspect?.slot && change?.reason === "unhealthy"),
    );
    const isResumed = prepared.plan.units.some(
      ({ unit: name, action }) => name === unit && (action === "resume" || action === "return"),
    );
    if (suspect && !isForced && !isResumed)
      return this.callOff("needless", `${suspect.id} no longer fails its checks, so it stays.`);
    // A commit that changes nothing must still be recorded as deployed.
    const records = work.kind === "release" && request.watcher?.source?.commit !== state.ledger.source?.commit;
    const ending = await apply(
      driver,
      records ? { ...prepared, request: { ...request, onlyTriggered: false } } : prepared,
      start,
    );
    if (ending?.failures.length !== 0 || Object.keys(older).length === 0) return ending;
    const left = Object.entries(good).filter(([name]) => Object.hasOwn(older, name));
    await storeLedger(
      driver,
      left.reduce((ledger, [name, version]) => skipping(ledger, name, version), driver.stored.state.ledger),
    );
    this.notices.push(
      "Two servers of its release have failed soon after they were built.",
      ...left.map(([name, version]) => skipNotice(driver, name, version)),
    );
    return ending;
  }
}

function isBuilding(event: Event): boolean {
  if (event.type === "step")
    return event.phase === "provision" || (event.phase === "verify" && event.status === "failed");
  return (
    event.type === "resource" && event.subject !== undefined && event.action !== "delete" && event.status === "done"
  );
}

export async function act(work: Work, program: Program, options: RunOptions): Promise<Attempt> {
  const running = new Run(work, program);
  let [built, isPlanned] = [false, false];
  const onEvent = (event: Event): void => {
    built ||= work.kind !== "return" && isBuilding(event);
    isPlanned ||= event.type === "plan" || event.type === "step";
    if (event.type !== "result" || !running.calledOff || isPlanned) options.onEvent?.(event);
  };
  const approve = (plan: Plan): boolean => running.approves(plan);
  const onlyTriggered = !work.isFull && work.kind !== "return";
  try {
    const settings = { ...options, onEvent, approve, onlyTriggered, message: `watch: ${work.why}` };
    const result = await Context.use(settings, (context) => running.start(context));
    if (running.calledOff) return { ...running.calledOff, built };
    const ending = result.failures.some(({ phase }) => needsPerson(phase)) ? "stuck" : endings[result.outcome];
    return { ending, built, text: [textOf(result), ...running.notices].join(" ") };
  } catch (error) {
    const known = ChangeoverError.is(error) ? error : undefined;
    const ending = options.signal?.aborted ? "interrupted" : known?.exitCode === 3 ? "held" : "failed";
    const text = [messageOf(error), known?.fix].filter(Boolean).join(" ");
    return { ending, built, text, isRefused: ending === "failed" && !isPlanned && known?.exitCode === 2 };
  }
}
