// Plays a history: types each command, lets the cloud drift between them, and has the referee judge every run.

import type { EventBody, Status } from "../../../src/run/events";
import { afterKill, hear, noteSettled, takeStock } from "../referee/claims";
import { type Ended, judgeEnd, judgeRefusal } from "../referee/exit";
import { hasWaiting } from "../referee/promotion";
import { Referee } from "../referee/referee";
import { broken, Run } from "../referee/run";
import { Cloud } from "./cloud";
import { applyDrift, setDead, strikeDown } from "./drift";
import { Luck } from "./faults";
import { hour } from "./generate-program";
import { type Command, type Drift, lifeOf, perStack } from "./history";
import { describe, type Program, type UnitSpec, withUnit } from "./program";

export interface Invocation {
  program: Program;
  command: Command;
  /** The generations that are given to `--skip-retire`, and to `--assume-stopped`. */
  skipRetire: string[];
  assumeStopped: string[];
  /** The units that are given to `--delete-data`. */
  deleteData: string[];
  /** The generations of units that heal, and that do not answer. The simulation asks for them to be replaced, as the watcher does. */
  suspects: string[];
  /** How far the clock has been put forward. */
  now: number;
  onEvent(event: EventBody): void;
}

export type Exit =
  | Ended
  | { outcome: "error"; exitCode: number; message: string; fix?: string | undefined }
  | { outcome: "killed"; exitCode?: never };

/** Runs changeover on one stack: in the simulation, or through the real CLI. */
export interface Deployer {
  run(invocation: Invocation): Promise<Exit>;
  status(): Promise<Status>;
}

export class Player {
  readonly cloud = new Cloud((line) => this.note(line));
  readonly referee = new Referee(this.cloud);
  program: Program = { plain: [], units: [], readers: [] };
  readonly deployer: Deployer;
  /** The programs that `up` did not refuse, newest first. */
  private accepted = [this.program];
  private status: Status | undefined;
  private readonly lines: (string | (() => string))[] = [];

  constructor(
    private readonly seed: number,
    deployerFor: (cloud: Cloud) => Deployer,
  ) {
    this.cloud.referee = this.referee;
    this.deployer = deployerFor(this.cloud);
  }

  note(line: string | (() => string)) {
    this.lines.push(line);
  }

  /** What has happened since the last call. */
  transcript() {
    return this.lines
      .splice(0)
      .map((line) => (typeof line === "string" ? line : line()))
      .join("\n");
  }

  write(program: Program) {
    if (program === this.program) return;
    const { roles, specs, reshaped } = this.referee.memory;
    this.program = program;
    for (const spec of program.units) {
      roles.set(spec.name, spec.role).set(spec.alias ?? spec.name, spec.role);
      if (String((specs.get(spec.role) ?? spec).fields) !== String(spec.fields)) reshaped.add(spec.role);
      specs.set(spec.role, spec);
    }
    this.note(() => `# program: ${describe(program)}`);
  }

  edit(role: string, changes: Partial<UnitSpec>) {
    this.write(withUnit(this.program, role, changes));
  }

  drift(drift: Drift) {
    const { memory } = this.referee;
    if (drift.kind !== "wait")
      return applyDrift(this.cloud, drift, (role) => {
        const minimum = memory.specs.get(role)?.minHealthy;
        return minimum !== undefined && memory.open.has(role) ? Infinity : minimum;
      });
    memory.now += 2 * hour;
    this.note("# two hours pass");
  }

  up(options: Omit<Command, "verb"> = {}) {
    return this.run({ verb: "up", ...options });
  }

  async run(command: Command) {
    const { cloud, referee, program } = this;
    const { verb, as, unit, ...options } = command;
    this.note(
      () =>
        `$ ${as ?? verb}${unit ? ` ${unit}` : ""}${Object.keys(options).length > 0 ? ` ${JSON.stringify(options)}` : ""}`,
    );
    cloud.luck = new Luck(command, this.seed * 64 + ++cloud.run, cloud.note);
    cloud.luck.onDeath = (pick) => strikeDown(cloud, pick);
    const generations = this.generations();
    const down = generations.filter(({ server }) => server.dead || cloud.luck.cutsOff(server.name));
    const dead = command.skipDead ? down.filter(({ server }) => server.dead) : [];
    const stopped = generations.filter((each) => dead.includes(each) || command.stopped?.includes(each.id));
    const deleteData = command.deleteData ? (this.status?.units ?? []).map(({ unit }) => unit) : [];
    const suspects = down
      .filter(({ server }) => server.live && referee.memory.specs.get(server.role)?.heal)
      .map(({ id }) => id);
    const run = new Run(
      cloud,
      referee.memory,
      program,
      command,
      dead.map(({ server }) => server),
    );
    referee.run = run;
    // A person powers them off before saying that they have stopped.
    for (const { server } of stopped) Object.assign(server, { holds: false, poweredOff: true });
    const skipRetire = dead.map(({ id }) => id);
    const onEvent = (event: EventBody) => hear(run, event);
    const exit = await this.deployer.run({
      program,
      command,
      skipRetire,
      assumeStopped: stopped.map(({ id }) => id),
      deleteData,
      suspects,
      now: referee.memory.now,
      onEvent,
    });

    if (exit.outcome === "error") this.note(`exit ${exit.exitCode}: ${exit.message}`);
    else if (exit.outcome !== "killed") this.note(summaryOf(exit));
    this.status = "status" in exit ? exit.status : await this.deployer.status();
    if (cloud.luck.isKilled || cloud.luck.isInterrupted || run.hasFailed("create", "switch", "detach"))
      referee.memory.cutShort.add(cloud.run);
    if (exit.outcome === "killed") afterKill(run, this.status);
    takeStock(run, this.status);
    if (exit.outcome === "error") judgeRefusal(run, exit.exitCode, exit.message);
    else if (exit.outcome !== "killed") judgeEnd(run, exit);
    noteSettled(run);
    if (verb === "up" && run.plans.length > 0) this.accepted = [...new Set([program, ...this.accepted])];
    return { exit, run };
  }

  /**
   * Plays this stack's histories up to the one numbered `last`, and then has it converge. Returns the history that
   * broke a promise, if one did. `passed` is told of each that did not.
   */
  async playUpTo(last: number, passed: (history: number) => void = () => {}) {
    const { start, histories } = lifeOf(this.seed);
    let history = (this.seed - 1) * perStack + 1;
    try {
      if (start) this.write(start);
      if (start) await this.up();
      for (const { drift, program, command } of histories.slice(0, last - history + 1)) {
        this.note(`# history ${history}`);
        for (const each of drift) this.drift(each);
        this.write(program);
        await this.run(command);
        if (history === last) await this.settle();
        passed(history++);
      }
      return undefined;
    } catch (error) {
      return { history, error: error as Error };
    }
  }

  /** With no more faults, one `up` must reach exactly what the program describes, and a second must do nothing. */
  async settle() {
    const { cloud } = this;
    for (const server of cloud.servers) if (server.dead && server.exists) setDead(cloud, server, false);
    const drifted = cloud.servers.some(({ lost }) => lost) || [...cloud.doors.values()].some((door) => door.drifted);
    let options: Omit<Command, "verb"> = drifted ? { refresh: true } : {};
    let { exit, run } = await this.up(options);
    if ("message" in exit && /^An unfinished destroy|has left the program/.test(exit.message)) {
      await this.run({ verb: "destroy" });
      ({ exit, run } = await this.up(options));
    }
    if (asksForNames(exit)) {
      options = { ...options, deleteData: true };
      ({ exit, run } = await this.up(options));
    }
    // A refusal changes nothing, and names an edit to make later. The stack must still converge without that edit.
    for (const [age, program] of this.accepted.entries()) {
      if (adviceOf(exit) === undefined || (age > 0 && !asksForEdit(exit))) break;
      this.write(program);
      options = { ...options, deleteData: true };
      ({ exit, run } = await this.up(options));
      for (let id = toStop(exit); id && !options.stopped?.includes(id); id = toStop(exit)) {
        options = { ...options, stopped: [...(options.stopped ?? []), id] };
        ({ exit, run } = await this.up(options));
      }
    }
    for (let left = 6; left > 0 && [0, 4].includes(exit.exitCode ?? 1) && hasWaiting(this.status as Status); left--) {
      ({ exit, run } = await this.up({ ...options, as: "promote" }));
      if (asksForNames(exit)) ({ exit, run } = await this.up({ ...options, as: "promote", deleteData: true }));
    }
    if (exit.exitCode !== 0 && run.metLeak) {
      this.deleteLeaks();
      ({ exit } = await this.up(options));
    }
    if (exit.exitCode !== 0)
      broken("converges", "message" in exit ? exit.message : String((exit as Ended).failures[0]?.message));
    const again = await this.up(this.seed % 4 === 0 ? { refresh: true } : {});
    if (again.exit.exitCode !== 0 || again.run.changes + again.run.steps > 0)
      broken("quiet", "the second up did something");
  }

  private deleteLeaks() {
    this.note("# the leaked readers are deleted by hand");
    for (const door of this.cloud.doors.values()) door.servers = this.referee.run.serversOn(door);
  }

  private generations() {
    const { roles } = this.referee.memory;
    return (this.status?.units ?? []).flatMap(({ unit, member, generations }) =>
      generations.flatMap(({ number }) => {
        const place = member === undefined ? "" : `[${member}]`;
        const server = this.cloud.servers.findLast(({ name }) => name === `${roles.get(unit)}${place} ${number}`);
        return server?.exists ? [{ server, id: `${unit}${place} ${number}` }] : [];
      }),
    );
  }
}

/** What a refusal says to do. A unit that follows an update in place is planned again, and may be refused only then. */
function adviceOf(exit: Exit) {
  if (exit.outcome === "error" && exit.exitCode === 2) return exit.fix ?? "";
  return "failures" in exit
    ? exit.failures.find(({ message }) => message.includes("would pull a volume"))?.fix
    : undefined;
}

/** The generation that a refusal tells the person to stop. */
function toStop(exit: Exit) {
  return /--assume-stopped '([^']*)'/.exec(adviceOf(exit) ?? "")?.[1];
}

function asksForEdit(exit: Exit) {
  return /for one run|changes nothing else|separate runs|in the program first|Add a gen\./.test(adviceOf(exit) ?? "");
}

function asksForNames(exit: Exit) {
  const messages =
    "failures" in exit ? exit.failures.map(({ message }) => message) : "message" in exit ? [exit.message] : [];
  return messages.some((message) => message.includes("holds data"));
}

function summaryOf({ outcome, failures }: Ended) {
  const causes = failures.map(({ phase, subject, message }) =>
    ["program", "resource"].includes(phase) ? message : `${phase} ${subject ?? ""}`.trim(),
  );
  return causes.length > 0 ? `${outcome}: ${causes.join(", ")}` : outcome;
}
