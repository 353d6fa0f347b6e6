// Runs a workflow against its journal: first again, as the journal has it, and then on from there.
//
// A function hears of one result at a time, in the order of the journal, and runs as far as it can before the next.
// That is what makes concurrent branches take the same turns in every replay.
import { ChangeoverError } from "../errors";
import type { Failure } from "../pass";
import {
  type Began,
  type Call,
  type Called,
  type Closed,
  describeCall,
  isInstant,
  type Line,
  type Note,
  type Settlement,
  scriptOf,
  type Values,
} from "./notes";
import { type Body, type Order, Part, type Pending, type Request } from "./part";

export interface Host {
  /** Resolves once the note is stored. Notes are stored in the order of these calls. */
  write(note: Note): Promise<void>;
  /** Resolves once every promise callback that can run has run. */
  turn(): Promise<void>;
  /** Resolves if nothing is left that could ever wake the workflow. */
  idle(): Promise<void>;
  /** What a function threw, as failures that are safe to store. */
  explain(error: unknown): Failure[];
  announce(handler: Call): void;
}

/** What a person has said. `passed`: an approval, or a `once` step that took effect. `again`: one that did not. */
export type Answer = { kind: "abort" } | { kind: "passed" | "again"; call: number };

/** An apply is left to the caller, who stores its result and replays on the changed stack. */
export type Apply = { kind: "apply"; call: number; params: Values; begun: boolean } & Order;

export type Stop = Apply | { kind: "paused" } | { kind: "ended" };

const same = (a: Call, b: Call): boolean => a.type === b.type && a.name === b.name;

export class Replay {
  /** The stack's params as of the point that the function has reached. An apply that fails does not count. */
  params: Values;
  private readonly script: Line[];
  private readonly name: string;
  private readonly handlers: Request[] = [];
  private readonly applies = new Set<number>();
  private readonly started = new Set<number>();
  /** Stored only once the whole journal has matched. */
  private readonly dropped: number[] = [];
  private cursor = 1;
  private last: number;
  private committed = false;
  /** The last apply began and did not pass. */
  private halfApplied = false;
  private wake: (stalled: boolean) => void = () => {};

  /** `notes` start with the one that began the workflow. */
  constructor(
    notes: Note[],
    private readonly host: Host,
    private readonly answer?: Answer,
  ) {
    ({ name: this.name, params: this.params } = notes[0] as Began);
    this.script = scriptOf(notes);
    this.last = notes.findLast((note) => note.note === "called")?.call ?? 0;
  }

  async play(body: Body): Promise<Stop> {
    const closed = await this.run(body, true);
    if ("kind" in closed) return closed;
    const undoing = closed.failures !== undefined;
    const restore: Body = (part) =>
      part.call({ type: "apply", name: "restore params", order: { changes: {}, restores: true } });
    while (this.halfApplied || this.handlers.length > 0) {
      const next = this.halfApplied ? undefined : this.handlers.pop();
      if (next?.type === "onAbort" && !undoing) continue;
      if (next && this.cursor === this.script.length) this.host.announce(next);
      const stop = await this.run(next?.handler ?? restore, false);
      if ("kind" in stop) return stop;
    }
    await this.host.write({ note: "ended" });
    return { kind: "ended" };
  }

  private async run(body: Body, isMain: boolean): Promise<Closed | Stop> {
    const part = new Part(body, () => this.wake(false));
    try {
      const closed = await this.follow(part);
      if (closed) return closed;
      await Promise.all(this.dropped.splice(0).map((call) => this.host.write({ note: "dropped", call })));
      if (!isMain || this.answer?.kind !== "abort") return await this.proceed(part, isMain);
      // A handler that is registered just after the last finished step belongs to that step.
      const handlers = [...part.fresh].filter(({ request }) => request.handler);
      await Promise.all(handlers.map((each) => this.enter(part, each)));
      return await this.close([]);
    } finally {
      part.freeze();
    }
  }

  /** Replays as far as the journal goes. Returns how the part closed, if the journal has that. */
  private async follow(part: Part): Promise<Closed | undefined> {
    for (; ; this.cursor++) {
      await this.host.turn();
      const line = this.script[this.cursor];
      if (line?.note === "called") await this.match(part, line);
      else if (line?.note === "started") this.noteStart(line.call);
      else if (line?.note === "settled") this.settle(part, line.call, line);
      else if (line?.note === "closed") {
        while (!line.failures && !part.ending && part.fresh.size === 0 && !(await this.stalls()));
        const [extra] = part.fresh;
        if (extra && !line.failures) throw this.mismatch("the function's end", describeCall(extra.request));
        this.cursor++;
        return line;
      } else return undefined;
    }
  }

  private async match(part: Part, line: Line & Called): Promise<void> {
    if (line.type === "apply") this.applies.add(line.call);
    while (!line.dropped) {
      for (const made of part.fresh) {
        if (!same(made.request, line)) continue;
        this.accept(part, made, line.call);
        if (isInstant(line)) part.deliver(line.call, {});
        return;
      }
      // Branches that wait for timers may come in another order, so another call is no fault while this one may yet come.
      if (!part.ending && !(await this.stalls())) continue;
      if (line.optional) return void this.dropped.push(line.call);
      const [found] = part.fresh;
      throw this.mismatch(describeCall(line), found ? describeCall(found.request) : this.describeEnd(part));
    }
  }

  private describeEnd({ ending }: Part): string {
    if (!ending) return "a wait for an earlier call";
    if (!("error" in ending)) return "its end";
    const [{ message, where } = { message: "" }] = this.host.explain(ending.error);
    return `an error${where ? ` at ${where}` : ""} (${message})`;
  }

  private mismatch(stored: string, found: string): ChangeoverError {
    return new ChangeoverError(
      `Workflow "${this.name}" no longer matches its journal: where that has ${stored}, the code comes to ${found}. It has stopped there.`,
      {
        code: "invalid-program",
        fix: [
          "Put the code back as it was, then resume or abort. If it has not changed, it must take the same path at each replay:",
          "read clocks, files and whatever an apply creates or deletes inside a step.",
          "As a last resort, `changeover abort --forget` gives the workflow up and undoes nothing.",
        ].join("\n"),
      },
    );
  }

  /** Runs the part on from the journal's end. */
  private async proceed(part: Part, isMain: boolean): Promise<Closed | Stop> {
    const done: { call: number; outcome: Promise<Settlement> }[] = [];
    const start = ({ request }: Pending, call: number): void => {
      const noted = request.once ? this.host.write({ note: "started", call }) : Promise.resolve();
      const outcome = noted.then(() => request.perform?.(call) ?? {});
      const finish = (): void => {
        done.push({ call, outcome });
        this.wake(false);
      };
      outcome.then(finish, finish);
    };
    const { answer } = this;
    if (answer?.kind === "again") this.started.delete(answer.call);
    if (answer?.kind === "passed" && part.unsettled.has(answer.call))
      done.push({ call: answer.call, outcome: Promise.resolve({}) });

    for (; ; await this.host.turn()) {
      if (part.fresh.size > 0) {
        await Promise.all([...part.fresh].map((each) => this.enter(part, each)));
        continue;
      }
      const next = done.shift();
      if (next) {
        const settlement = await next.outcome;
        await this.host.write({ note: "settled", call: next.call, ...settlement });
        this.settle(part, next.call, settlement);
        continue;
      }
      // An apply runs alone, and nothing overtakes a question.
      let barrier: Pending | undefined;
      for (const pending of part.ending ? [] : part.open) {
        const { request, call = 0 } = pending;
        barrier = !request.perform || this.started.has(call) ? pending : undefined;
        if (barrier) break;
        part.start(pending);
        start(pending, call);
      }
      const [running] = part.running;
      if (!running && part.ending) return this.end(part, isMain);
      if (!running && barrier) return this.stopAt(barrier);
      if (!(await this.stalls())) continue;
      throw new ChangeoverError(
        `Workflow "${this.name}" waits for something that never finishes${running ? `, in ${describeCall(running.request)}` : ""}.`,
        { code: "invalid-program", fix: "Look for a promise that nothing resolves. Then resume or abort." },
      );
    }
  }

  private stopAt({ request: { order }, call = 0 }: Pending): Stop {
    if (!order) return { kind: "paused" };
    const params = { ...this.params, ...order.changes };
    return { kind: "apply", call, ...order, params, begun: this.started.has(call) };
  }

  private async end(part: Part, isMain: boolean): Promise<Closed | Stop> {
    const { ending = {} } = part;
    if (!("error" in ending)) return this.close(undefined);
    const failures = this.host.explain(ending.error);
    if (isMain && !this.committed) return this.close(failures);
    await this.host.write({ note: "halted", failures, retry: part.culprits });
    return { kind: "paused" };
  }

  private async close(failures: Failure[] | undefined): Promise<Closed> {
    const closed: Closed = { note: "closed", failures };
    await this.host.write(closed);
    return closed;
  }

  private async enter(part: Part, pending: Pending): Promise<void> {
    const { type, name, once, question } = pending.request;
    const call = ++this.last;
    this.accept(part, pending, call);
    await this.host.write({ note: "called", call, type, name, once, question });
    if (isInstant(pending.request)) part.deliver(call, {});
  }

  private accept(part: Part, pending: Pending, call: number): void {
    part.number(pending, call);
    if (pending.request.handler) this.handlers.push(pending.request);
    if (pending.request.type === "commit") this.committed = true;
  }

  private noteStart(call: number): void {
    this.started.add(call);
    if (this.applies.has(call)) this.halfApplied = true;
  }

  private settle(part: Part, call: number, settlement: Settlement): void {
    if (this.applies.has(call) && !settlement.failures) {
      this.params = settlement.result as Values;
      this.halfApplied = false;
    }
    part.deliver(call, settlement);
  }

  /** Waits for the next thing to happen. Returns true if nothing ever will. */
  private async stalls(): Promise<boolean> {
    const stalled = await new Promise<boolean>((resolve) => {
      this.wake = resolve;
      void this.host.idle().then(() => resolve(true));
    });
    await this.host.turn();
    return stalled;
  }
}
