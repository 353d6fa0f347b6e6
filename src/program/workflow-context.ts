// `wf`: checks what a workflow asks for, and turns it into calls that the replay can journal.
import type { AsyncLocalStorage } from "node:async_hooks";
import { hasUnknown, isRecord, type Json, reveal, secretsIn } from "../core/data";
import type { Plan } from "../core/plan";
import { flag } from "../core/rules";
import type { Began, Settlement, Values } from "../core/workflow/notes";
import type { Body, Order, Part, Request } from "../core/workflow/part";
import type { Replay } from "../core/workflow/replay";
import { type Action, type ActionContext, call } from "../steps/action";
import { checkOptions, misuse } from "../steps/misuse";
import { type CheckOptions, checkStep, optionRules, timingOf } from "../steps/options";
import { toData } from "../steps/values";
import { refuseNo } from "../steps/verdict";
import { here } from "../system/location";
import type { SessionBase } from "./session-base";
import { failuresOf } from "./workflow-failures";
import type { ParamChange, Work, WorkflowContext, WorkflowDefinition, WorkflowStepOptions } from "./workflow-types";

/** What a workflow needs of the session. */
export interface WorkflowSession extends SessionBase {
  readonly params: Set<string>;
  readonly workflows: Map<string, WorkflowDefinition>;
  readonly playing: AsyncLocalStorage<Position>;
}

/** Where in a workflow the running code is. */
export interface Position {
  replay: Replay;
  part: Part;
  /** The promises that this part has been given. */
  promises: Watched<unknown>[];
  /** The step that is running it, if one is. */
  step?: string | undefined;
}

/** A promise that knows whether anyone has waited for it. */
class Watched<T> extends Promise<T> {
  static override readonly [Symbol.species]: PromiseConstructor = Promise;
  observed = false;

  // biome-ignore lint/suspicious/noThenProperty: this is a promise
  override then: Promise<T>["then"] = (...callbacks) => {
    this.observed = true;
    return super.then(...callbacks);
  };
}

export class Calls {
  private readonly orders = new WeakMap<object, Order>();

  constructor(
    private readonly session: WorkflowSession,
    private readonly replay: Replay,
    private readonly began: Began,
    private readonly memory: Map<string, string>,
  ) {}

  /** Its methods work apart from it too. */
  readonly context: WorkflowContext = {
    step: (name: string, work: Work<unknown>, options?: WorkflowStepOptions) => this.step("step", name, work, options),
    check: (name: string, work: Work<unknown>, options?: CheckOptions) => this.step("check", name, work, options),
    outputs: () => this.ask({ type: "outputs", name: "", perform: () => this.session.link.channel.call("outputs") }),
    plan: (list = []) => {
      const changes = this.changesIn(list);
      const perform = (): Promise<Settlement> =>
        this.session.link.channel.call("plan", { ...this.replay.params, ...changes });
      return this.ask({ type: "plan", name: nameOf(changes), perform }, (result) => {
        const { plan, basis } = result as unknown as { plan: Plan; basis: string };
        this.orders.set(plan, { changes, basis });
        return plan;
      });
    },
    apply: (what = [], options = {}) => {
      checkOptions("wf.apply", options, { recheck: flag });
      const order = { ...(this.orders.get(what) ?? { changes: this.changesIn(what) }), ...options };
      return this.ask({ type: "apply", name: nameOf(order.changes), order }, () => {});
    },
    approve: (name, question) => {
      if (!isText(name) || !isText(question))
        throw misuse("An approval needs a name and a question.", 'Write wf.approve("cut over", "Switch now?").');
      return this.ask({ type: "approve", name, question: this.session.steps.redactor.redact(question) });
    },
    onAbort: (name, handler) => this.register("onAbort", name, handler),
    always: (name, handler) => this.register("always", name, handler),
    commit: () => this.ask({ type: "commit", name: "" }),
  };

  /** A call that nobody awaited still counts: the function ends only when it has passed. */
  bodyOf(run: () => unknown): Body {
    return (part) => {
      const promises: Watched<unknown>[] = [];
      return this.session.playing.run({ replay: this.replay, part, promises }, async () => {
        await run();
        for (const promise of promises) if (!promise.observed) await promise;
      });
    };
  }

  private ask<T>(request: Request, read: (result: Json | undefined) => unknown = reveal): Promise<T> {
    const position = this.session.playing.getStore();
    if (!position || position.step !== undefined) {
      throw misuse(
        `wf.${request.type} is called ${position ? `inside step "${position.step}"` : "outside the workflow's function"}, where a replay would not come to it.`,
        "Call it from the workflow's function or a handler. Inside a step, use context.run(action).",
      );
    }
    const { perform } = request;
    const answered = position.part.call({
      ...request,
      perform: perform && ((number) => this.session.playing.run({ ...position, step: request.name }, perform, number)),
    });
    const promise = new Watched<T>((resolve, reject) => answered.then((result) => resolve(read(result) as T), reject));
    Promise.prototype.then.call(promise, undefined, () => {});
    position.promises.push(promise);
    return promise;
  }

  private register(type: "onAbort" | "always", name: string, handler: () => unknown): void {
    if (!isText(name) || typeof handler !== "function")
      throw misuse(`wf.${type} needs a name and a function.`, `Write wf.${type}("clean up", () => wf.step(…)).`);
    void this.ask({ type, name, handler: this.bodyOf(handler) });
  }

  private changesIn(list: unknown): Values {
    const isChange = (item: unknown): item is ParamChange =>
      isRecord(item) && this.session.params.has(item.param as string) && item.value !== undefined;
    if (!Array.isArray(list) || !list.every(isChange)) {
      throw misuse(
        "This is neither a list of changes nor a plan of this workflow.",
        "Pass [param.to(value)]. wf.apply also takes the very object that wf.plan gave.",
      );
    }
    const changes = Object.fromEntries(list.map(({ param, value }) => [param, value as Json]));
    if (Object.keys(changes).length < list.length)
      throw misuse("The same param is changed twice in one list.", "Give each param one value.");
    return changes;
  }

  private step<Result>(
    type: "step" | "check",
    name: string,
    work: Work<unknown>,
    options: WorkflowStepOptions & CheckOptions = {},
  ): Promise<Result> {
    const { session, began, memory } = this;
    const what = `${type} "${name}"`;
    const action = typeof work === "function" ? this.actionOf(work, type, what) : work;
    checkStep(`workflow "${began.name}"`, name, action, new Set());
    checkOptions(what, options, { ...optionRules[type], ...(type === "step" && { once: flag }) });
    const { once, ...rest } = options;
    const timing = timingOf(what, type, rest);
    if (once && timing.retries > 0) throw misuse(`The ${what} has both once and retries.`, "Remove one of them.");
    const { secret } = options;
    const where = here();
    const place = { subject: began.name, phase: type };

    const perform = async (number: number): Promise<Settlement> => {
      let args: Json;
      try {
        args = await toData(action.args, { what: `An argument of ${what}`, where, resources: "properties" });
        if (hasUnknown(args))
          throw misuse("An argument has no value, since the stack does not have it yet.", "Call wf.apply first.");
      } catch (error) {
        return {
          failures: failuresOf(session, error).map((each) => ({ ...each, ...place, step: name, where: where() })),
        };
      }
      const scope = `${session.scope}/${began.id}/${number}`;
      const outcome = await session.steps.run({
        ...place,
        name,
        kind: action.kind,
        args,
        timing,
        secret,
        memory,
        scope,
      });
      return outcome.failure ? { failures: [{ ...outcome.failure, where: where() }] } : outcome;
    };
    const read = (result: Json | undefined): unknown => Object(reveal(result)).value;
    return this.ask({ type, name, once: once ? true : undefined, perform }, typeof work === "function" ? read : reveal);
  }

  /** The result is wrapped, so that `false` and `undefined` come back as they are. */
  private actionOf(work: (context: ActionContext) => unknown, type: "step" | "check", what: string): Action {
    return call(null, async (_, context) => {
      const value = await work(context);
      refuseNo(value, type);
      const data = await toData({ value }, { what: `The result of ${what}`, resources: "id", finite: true });
      refuseNo(Object(reveal(data)).value, type);
      if (hasUnknown(data)) throw misuse("Its result is not in the stack yet.", "Call wf.apply first.");
      this.session.steps.mask(secretsIn(data));
      return data;
    });
  }
}

function isText(value: unknown): boolean {
  return typeof value === "string" && value.trim() !== "";
}

function nameOf(changes: Values): string {
  return Object.keys(changes).sort().join(", ");
}
