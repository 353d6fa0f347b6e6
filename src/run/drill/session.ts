// One drill's stack, and the commands that are run on it.
import type { Claims } from "../../core/drill/claims";
import { ChangeoverError, messageOf } from "../../core/errors";
import type { Failure } from "../../core/pass";
import type { StoredResource } from "../../core/stack/checkpoint";
import type { Stack } from "../../pulumi/stack";
import type { Event, EventBody } from "../events";
import type { Job } from "./jobs";
import { type Answer, type Launching, launch } from "./launch";
import type { DrillOptions } from "./types";

export function failureOf(error: unknown): Failure {
  const { fix, where } = ChangeoverError.is(error) ? error : { fix: undefined, where: undefined };
  const isStop = ChangeoverError.is(error) && error.code === "interrupted";
  return { phase: isStop ? "interrupted" : "program", message: messageOf(error), fix, where };
}

export class DrillSession {
  claims: Claims = { words: {}, names: {} };
  /** Once the program has been previewed, this is a pattern. */
  url: string | undefined;
  /** The units that are released. */
  units: string[] = [];
  /** The units that have a generation. */
  deployed: string[] = [];
  readonly retained: StoredResource[] = [];

  constructor(
    readonly stack: Stack,
    readonly options: DrillOptions,
  ) {
    this.url = options.url;
  }

  emit(body: EventBody): void {
    this.options.onEvent?.({ version: 1, time: new Date().toISOString(), ...body });
  }

  /** `release` tells one version of the units from another, and with `fails` their switches are not confirmed. */
  async run<Name extends Job["name"]>(
    name: Name,
    given: Partial<Pick<Job, "units" | "options"> & Omit<Launching, "onEvent">> & { release: number; fails?: boolean },
  ): Promise<Answer<Name>> {
    const { stack, claims, url } = this;
    const { cwd, parallel, policyPack, policyPackConfig, waitForLock, allow: allowed = [] } = this.options;
    const { release, fails = false, units = [], options: extra, ...launching } = given;
    const options = { cwd, stack: stack.name, parallel, policyPack, policyPackConfig, waitForLock, ...extra };
    const directive = { units: this.units, release, fails };
    // The drill has one plan and one result, which are its own.
    const onEvent = (event: Event): void =>
      void (event.type === "plan" || event.type === "result" || this.options.onEvent?.(event));
    const job = { name, options, directive, claims, allowed, url, units };
    const answer = await launch(stack.workspace, job, { signal: this.options.signal, onEvent, ...launching });
    if ("retained" in answer) this.retained.push(...answer.retained);
    return answer;
  }
}
