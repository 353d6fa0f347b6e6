// Previews a settle pass, to show what it would do to each reader, and to refuse it before anything changes.
import { ChangeoverError } from "../../core/errors";
import type { Outcome } from "../../core/pass";
import type { PassDriver, StepsOutcome } from "../../core/pass-driver";
import type { ResourceChange } from "../../core/plan";
import { plainChanges } from "../../core/planning/plan-of";
import { refuseReplacingProvider } from "../../core/planning/refusals";
import { Lessons, type Setting } from "../../core/scope/scope";
import { UpdateScope } from "../../core/scope/update-scope";
import { sequencePass } from "../../core/sequence";
import { Missed } from "../../pulumi/relay";
import type { Context } from "../context";
import { Execution } from "../engine/execution";
import { endingPreview } from "../planning/preview";
import { PulumiPassDriver } from "./driver";
import { policyOf } from "./execute";

class Rehearsal extends PulumiPassDriver {
  override steps: PassDriver["steps"] = async (): Promise<StepsOutcome> => ({ results: {}, failures: [] });
}

/** The pass must build nothing. The resources that it turns out to need are added to the setting's lessons. */
export async function rehearse(context: Context, setting: Setting): Promise<ResourceChange[]> {
  const { pass, state, stored } = setting;
  const changes = new Map<string, ResourceChange>();
  for (const lessons = new Lessons(setting.lessons.edits); ; lessons.applied.clear()) {
    const scope = new UpdateScope({ ...setting, lessons });
    const execution = await Execution.start(context, stored, {
      preview: true,
      runsProgram: true,
      policy: policyOf(scope),
    });
    const outcome: Outcome = { failures: [], stored: false };
    const known = lessons.missed.size;
    try {
      await endingPreview(execution, async () => ({
        faults: await sequencePass(pass, state, new Rehearsal(execution, scope, () => {}), outcome),
      }));
    } catch (error) {
      if (!(error instanceof Missed)) throw error;
      if (lessons.missed.size > Math.max(known, 100))
        throw new ChangeoverError("The program declares other resources each time that it runs.", {
          code: "invalid-program",
        });
      continue;
    }
    refuseReplacingProvider(execution, state, stored);
    for (const urn of lessons.missed) setting.lessons.missed.add(urn);
    // A pass that runs again leaves out some of what it has done.
    for (const change of plainChanges(execution.steps)) changes.set(change.urn, change);
    if (!outcome.again) return [...changes.values()];
  }
}
