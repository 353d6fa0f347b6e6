// Swaps the roles, and swaps them back. A server is promoted only while the other cannot take writes.
import { type ActionContext, ChangeoverError, type Duration, type StepError, type WorkflowContext } from "../../index";
import { canStandIn, type Demotion, hasReplayed, lagOf, type Member, takeOver } from "./pair";
import { addSlot, checkpoint, demote, dropSlot, look, promote, start } from "./server";

export interface Limits {
  maxLag: number;
  catchUpTimeout: Duration;
  switchTimeout: Duration;
}

export class Switchover {
  /** From this point on, the replica may be a primary whatever it answers. */
  private promoting = false;
  private readonly demotion: Demotion = {};
  private replicaIsDown = false;

  constructor(
    private readonly wf: WorkflowContext,
    private readonly limits: Limits,
    private readonly primary: Member,
    private readonly replica: Member,
    private readonly sendClientsTo: (node: Member) => Promise<void>,
  ) {}

  async awaitReplica(name: string, primary: Member, replica: Member): Promise<void> {
    await this.wf.check(
      name,
      async (context) => {
        const lag = await lagOf(context, primary, replica, this.limits.maxLag);
        if (lag) throw new Error(lag);
      },
      { timeout: this.limits.catchUpTimeout },
    );
  }

  /** Leaves the replica a primary, and the former primary stopped. `inspect` has the last word before clients wait. */
  async swap(inspect: (context: ActionContext) => Promise<unknown>): Promise<void> {
    const { wf, primary, replica } = this;
    if (primary.slot) {
      wf.onAbort("drop the new slot", () => this.releaseSlot(replica, primary));
      await wf.step(`add a slot on ${replica.name}`, (context) => addSlot(context, replica, primary.slot));
    }
    await wf.step(`checkpoint ${primary.name}`, async (context) => {
      await checkpoint(context, primary);
      await inspect(context);
    });
    wf.onAbort("restore the roles", () => this.restore());
    this.demotion.end = await this.demote(primary);
    await this.awaitReplay(replica, primary, this.demotion.end);
    this.demotion.replayed = true;
    this.promoting = true;
    await this.promote(replica, primary);
  }

  /** Starts the former primary as a replica. */
  async rejoin(): Promise<void> {
    const { wf, primary, replica } = this;
    await wf.step(`start ${primary.name} as a replica`, (context) => start(context, primary));
    await this.awaitReplica(`${primary.name} follows ${replica.name}`, replica, primary);
    if (replica.slot) await this.releaseSlot(primary, replica);
  }

  /** Makes the former primary the primary again, or failing that the replica. Says why, if it had to be the replica. */
  async regainPrimary(): Promise<{ why: string; replicaServes: boolean } | undefined> {
    const { wf, primary, replica } = this;
    const failure = await this.swapBack().catch((error: Error) => error);
    if (!failure) return undefined;

    const options = { timeout: this.limits.switchTimeout };
    const isSafe = (context: ActionContext): Promise<boolean> => canStandIn(context, replica, primary, this.demotion);
    if (!(await wf.step(`see whether ${replica.name} can serve`, isSafe, options).catch(() => false))) throw failure;
    // From here on `failure` must not halt the workflow: `resume` would repeat a step that rests on the roles as they were.
    this.promoting = true;
    const standIn = async (context: ActionContext): Promise<void> => {
      if (!(await isSafe(context))) throw new Error(`${primary.name} or ${replica.name} has changed meanwhile.`);
      await promote(context, replica);
    };
    try {
      await wf.step(`keep ${replica.name} as the primary`, standIn, options);
    } catch (error) {
      return { why: `${failure.message}\n${(error as Error).message}`, replicaServes: false };
    }
    Object.assign(this.demotion, { replayed: true, recalled: false });
    return { why: failure.message, replicaServes: true };
  }

  /** The handlers after this one would undo the update of the replica, so it ends only once that is a replica again. */
  private async restore(): Promise<void> {
    const { wf, primary, replica } = this;
    let rerouted = false;
    for (let stuck = await this.regainPrimary(); stuck; stuck = await this.regainPrimary()) {
      if (stuck.replicaServes) await this.sendClientsTo(replica);
      rerouted ||= stuck.replicaServes;
      const now = stuck.replicaServes
        ? `${replica.name} is the primary, and clients are sent to it.`
        : "Neither server could be made the primary.";
      await wf.approve("go back", `${stuck.why}\n${now} Is ${primary.name} mended, to be the primary again?`);
    }
    if (rerouted) await this.sendClientsTo(primary);
    if (this.replicaIsDown) await this.restartReplica();
  }

  private async swapBack(): Promise<void> {
    const { wf, primary, replica, promoting } = this;
    const timeout = this.limits.switchTimeout;
    // A dead replica must not keep the primary down, unless it may have been promoted.
    const other = await wf
      .step(`look at ${replica.name}`, async (context) => (await look(context, replica)).role, {
        timeout: promoting ? timeout : "30s",
      })
      .catch((error) => (promoting ? Promise.reject(error) : undefined));
    if (!promoting && other !== "primary") {
      const options = { timeout: this.limits.catchUpTimeout };
      this.demotion.recalled = true;
      return wf.step(`make ${primary.name} the primary again`, (context) => promote(context, primary), options);
    }

    const stayed = await wf.step(
      "start both servers",
      async (context) => {
        await start(context, primary);
        if ((await look(context, primary)).role !== "primary") return start(context, replica).then(() => false);
        const state = await look(context, replica);
        if (state.role !== "primary" && state.fenced) return true;
        throw new ChangeoverError(`Something else has made both ${primary.name} and ${replica.name} primaries.`, {
          fix: `Stop ${replica.name}, rebuild it as a replica of ${primary.name}, and resume.`,
        });
      },
      { timeout },
    );
    this.demotion.recalled ||= stayed;
    if (stayed) return;
    // Clients may have written to the replica, so this is a whole switchover in the other direction.
    await wf.check(
      `${primary.name} has caught up`,
      async (context) => {
        if ((await look(context, replica)).role === "standby") return;
        const lag = await lagOf(context, replica, primary, this.limits.maxLag);
        if (lag) throw new Error(lag);
        await checkpoint(context, replica);
      },
      { timeout: this.limits.catchUpTimeout },
    );
    const end = await this.demote(replica);
    // A shutdown sends the rest of the log, so the former primary can most often go on without a replica that does not start.
    this.replicaIsDown = await this.restartReplica().then(
      () => false,
      () => true,
    );
    await this.awaitReplay(primary, replica, end);
    this.demotion.recalled = true;
    await this.promote(primary, replica);
  }

  private restartReplica(): Promise<void> {
    const { wf, replica, limits } = this;
    const options = { timeout: limits.switchTimeout };
    return wf.step(`start ${replica.name} as a replica`, (context) => start(context, replica), options);
  }

  private async demote(node: Member): Promise<number> {
    const attempt = (name: string): Promise<number> =>
      this.wf.step(name, (context) => demote(context, node), { timeout: this.limits.switchTimeout });
    try {
      return await attempt(`demote ${node.name}`);
    } catch (error) {
      if (!(error as StepError).timedOut) throw error;
      // The shutdown goes on without us. Once it has ended, going on is as quick as going back.
      return attempt(`wait for the slow shutdown of ${node.name}`);
    }
  }

  private async awaitReplay(node: Member, demoted: Member, end: number): Promise<void> {
    await this.wf.check(
      `${node.name} has all that ${demoted.name} wrote`,
      (context) => hasReplayed(context, node, end),
      {
        timeout: this.limits.switchTimeout,
        interval: "100ms",
      },
    );
  }

  private async promote(node: Member, demoted: Member): Promise<void> {
    await this.wf.step(`promote ${node.name}`, (context) => takeOver(context, node, demoted), {
      timeout: this.limits.switchTimeout,
    });
  }

  /** A slot that nobody reads would fill the disk. */
  private async releaseSlot(node: Member, reader: Member): Promise<void> {
    await this.wf.step(`drop the slot on ${node.name}`, (context) => dropSlot(context, node, reader.slot), {
      retries: 10,
    });
  }
}
