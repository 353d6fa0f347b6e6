// A unit's or a fleet's confirm steps.

import type * as pulumi from "@pulumi/pulumi";
import { hasUnknown, type Json, own, reveal, secretsIn, unknownValue } from "../core/data";
import { type Deferred, deferred } from "../core/deferred";
import { drillStep, failsOnPurpose } from "../core/drill/directive";
import { ChangeoverError, messageOf } from "../core/errors";
import { probeTiming } from "../core/health";
import type { Failure } from "../core/pass";
import type { StepsOutcome } from "../core/pass-driver";
import type { Timing } from "../core/records";
import type { Served } from "../core/served";
import { type Action, definitionOf } from "../steps/action";
import { misuse } from "../steps/misuse";
import { type CheckOptions, checkStep, checkStepName, type OnFailure, timingOf } from "../steps/options";
import type { StepResult, StepRun } from "../steps/runner";
import { later, toData } from "../steps/values";
import { here } from "../system/location";
import { foresee } from "./foresee";
import { type Diagnosis, splitOnFailure } from "./on-failure";
import type { SessionBase } from "./session-base";
import { unlessStuck } from "./stuck";

interface ConfirmSession extends SessionBase {
  readonly isPreview: boolean;
  readonly hasIdled: boolean;
}

interface Check {
  kind: string;
  args: Promise<Json>;
}

interface Confirm {
  name: string;
  check: Check | ((generation: Served) => Check);
  timing: Timing;
  secret: boolean | undefined;
  diagnosis: Diagnosis;
  result: Deferred<Json | undefined>;
}

/** One run of a step. */
interface Turn {
  subject: string;
  check(): Check;
  timing: Timing;
}

export class Confirms {
  /** By name: what is known of each step so far, for telling a saved plan from today's. */
  readonly described: Record<string, unknown> = {};
  private readonly steps: Confirm[] = [];
  private readonly names = new Set<string>();

  constructor(
    private readonly session: ConfirmSession,
    private readonly unit: string,
  ) {}

  add<Result>(
    name: string,
    action: Action | ((outputs: never) => Action),
    options: (CheckOptions & OnFailure) | undefined,
  ): pulumi.Output<Result> {
    const { session, unit } = this;
    if (typeof action === "function") checkStepName(unit, name, this.names);
    else checkStep(unit, name, action, this.names);
    const { limits, diagnosis } = splitOnFailure(name, options);
    const timing = timingOf(`step "${name}"`, "check", limits);
    if (session.hasIdled)
      throw misuse(
        `The confirm step "${name}" is declared too late.`,
        "Declare it outside any apply, and pass Outputs as its arguments.",
      );
    const reading = { what: `An argument of step "${name}"`, where: here(), resources: "properties" as const };
    const checkOf = ({ kind, args }: Action): Check => ({ kind, args: toData(args, reading) });
    const check: Confirm["check"] =
      typeof action === "function" ? (generation) => checkOf(this.actionFor(generation, action)) : checkOf(action);
    if (typeof check !== "function")
      foresee(session, { subject: unit, phase: "confirm", step: name, kind: check.kind }, check.args);
    const description = typeof check === "function" ? Promise.resolve(String(action)) : check.args;
    description.then(
      (known) => Object.assign(this.described, { [name]: [known, timing] }),
      () => {},
    );
    const result = deferred<Json | undefined>();
    this.steps.push({ name, check, timing, secret: options?.secret, diagnosis, result });
    return later(result.promise);
  }

  /** `confirmed` has the stored results, if the steps will not run in this pass. */
  opened(confirmed: Record<string, Json> | undefined): void {
    for (const { name, result } of this.steps) {
      if (confirmed) result.resolve(own(confirmed, name));
      else if (this.session.isPreview) result.resolve(unknownValue);
    }
  }

  async run(isProbe = false, answering: Served[] = []): Promise<StepsOutcome> {
    const results: Record<string, Json> = {};
    for (const step of this.steps) {
      // In turn: checks that poll together can keep getting each other's members from a round-robin balancer.
      for (const turn of this.turnsOf(step, isProbe, answering)) {
        const given = await this.argumentsOf(turn.check);
        // The watcher's preview cannot know what an edit that waits would give.
        if (isProbe && hasUnknown(given.args)) return { results: {}, failures: [] };
        const outcome = await this.runStep({
          ...step,
          ...given,
          subject: turn.subject,
          timing: turn.timing,
          quiet: isProbe,
          onFailure: step.diagnosis(),
        });
        if (outcome.failure) return { results, failures: [{ ...outcome.failure, subject: this.unit }] };
        results[step.name] = outcome.result;
      }
      step.result.resolve(own(results, step.name));
    }
    return { results, failures: failsOnPurpose(this.session.link.directive.drill, this.unit) ? await this.fail() : [] };
  }

  private turnsOf({ check, timing }: Confirm, isProbe: boolean, answering: Served[]): Turn[] {
    if (typeof check !== "function")
      return [{ subject: this.unit, check: () => check, timing: isProbe ? probeTiming(timing) : timing }];
    // A probe asks for one member, which a balancer picks for only one request in so many.
    const probing = {
      ...probeTiming(timing),
      ...(answering.length > 1 && { retries: 12 * answering.length, interval: 100 }),
    };
    return (isProbe ? answering.slice(0, 1) : answering).map((generation) => ({
      subject: generation.member === undefined ? this.unit : generation.id,
      check: () => check(generation),
      timing: isProbe ? probing : timing,
    }));
  }

  private actionFor({ outputs }: Served, make: (outputs: never) => Action): Action {
    this.session.steps.mask(secretsIn(outputs));
    const action = make(reveal(outputs) as never);
    if (definitionOf(action?.kind)) return action;
    throw new ChangeoverError("Its function did not return an action.", {
      fix: "Return one such as http.get(…). To check with code of your own, return call(args, fn).",
    });
  }

  private async argumentsOf(make: () => Check): Promise<Pick<StepRun, "kind" | "args" | "refusal">> {
    try {
      const { kind, args } = make();
      return { kind, args: await unlessStuck(this.session.link, args) };
    } catch (error) {
      return {
        kind: "",
        args: null,
        refusal: ChangeoverError.is(error) ? error : new ChangeoverError(messageOf(error)),
      };
    }
  }

  private async fail(): Promise<Failure[]> {
    const refusal = new ChangeoverError("The drill fails this release, to see that traffic goes back.");
    const timing = timingOf(drillStep, "check");
    const { failure } = await this.runStep({
      subject: this.unit,
      name: drillStep,
      kind: "",
      args: null,
      timing,
      refusal,
    });
    return failure ? [failure] : [];
  }

  private runStep(step: Omit<StepRun, "phase" | "scope" | "memory">): Promise<StepResult> {
    return this.session.steps.run({ ...step, phase: "confirm", scope: this.session.scope, memory: new Map() });
  }
}
