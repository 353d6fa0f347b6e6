import type { Connection } from "../actions/ssh/connection";
import type { Json } from "../core/data";
import type { Deferred } from "../core/deferred";
import type { StoredStep, Timing } from "../core/records";
import { isFunctionCall } from "../steps/action";
import { markParticular } from "../steps/rotated-secrets";
import type { StepPhase } from "./generation";
import type { Diagnosis } from "./on-failure";
import { connectionOf } from "./todays-credentials";

export interface Step {
  phase: StepPhase;
  name: string;
  kind: string;
  args: Promise<Json>;
  timing: Timing;
  optional: boolean | undefined;
  secret: boolean | undefined;
  diagnosis: Diagnosis;
  /** How many resources were declared before it. */
  after: number;
  result: Deferred<Json | undefined>;
}

/** What tells a generation from others. */
interface Particulars {
  host: Connection | undefined;
  /** What the cloud gave its resources, and what it has of its own besides. */
  given(): Promise<string[]>;
  made: string[];
  pin: ((connections: Connection[]) => Promise<void>) | undefined;
}

/** Makes the steps ready for a time when addresses and secrets may have changed. A function cannot be stored. */
export async function storedStepsOf(declared: Step[], own: Particulars): Promise<StoredStep[]> {
  const lasting = declared.filter(({ phase, kind }) => phase !== "provision" && !isFunctionCall({ kind }));
  const steps = (await Promise.all(
    lasting.map(async ({ phase, name, kind, args, timing, optional, secret, diagnosis }) => ({
      ...{ phase, name, kind, timing, optional, secret },
      args: await args,
      onFailure: [diagnosis()].find((action) => action && !isFunctionCall(action)),
    })),
  )) as StoredStep[];
  if (steps.length === 0) return steps;
  const given = await own.given();
  // Another machine, such as a load balancer, may rightly be rebuilt while this generation lives.
  const isOwn = ({ host }: Connection): boolean => host === own.host?.host || given.includes(host);
  await own.pin?.(steps.flatMap((step) => connectionOf(step) ?? []).filter(isOwn));
  const values = [...own.made, ...given];
  return steps.map((step) => (connectionOf(step) ? step : { ...step, args: markParticular(step.args, values) }));
}
