// Looks at the cloud and at the live generations, and changes nothing.
import { lastGood } from "../../core/baseline";
import { withCodes } from "../../core/failure-codes";
import type { Failure } from "../../core/pass";
import { driftIn } from "../../core/planning/drift";
import type { Preview } from "../../core/planning/request";
import { servedOf } from "../../core/served";
import { liveIn } from "../../core/state";
import type { Context } from "../context";
import { loadAsStored, readOnlyPolicy, within } from "../engine/as-stored";
import { Execution } from "../engine/execution";
import type { CheckResult } from "../events";
import { previewProgram } from "../planning/preview";
import type { PulumiStackDriver } from "../stack-driver";
import { unlockedDriver } from "./up";

/** Previews the program on the stack as the driver has just read it from the cloud. */
export function previewRefreshed({ context, stored, refreshed }: PulumiStackDriver): Promise<Preview> {
  const { state } = stored;
  // A watched value that has moved is a release waiting, and no drift.
  Object.assign(context.watched, state.ledger.watched, lastGood(state.ledger));
  const request = { params: state.ledger.params, forced: new Map(), probes: false, ageless: true, ...refreshed };
  return previewProgram(context, stored, state, request);
}

export async function check(context: Context): Promise<CheckResult> {
  const driver = await unlockedDriver(context, () => context.stack.export());
  const before = await driver.read();
  const stored = await driver.refreshInMemory();
  const { state } = stored;
  const preview = await previewRefreshed(driver);
  const drift = driftIn(before, stored, preview);

  const live = state.generations.filter((each) => each.seal && !each.lost && liveIn(state, each.slot) === each);
  // A verify step that is a function is not stored, and today's may be meant for a release that is not deployed yet.
  const described = live.filter(({ slot, number }) =>
    preview.units.some(({ slots }) => slots.some((goal) => goal.slot === slot && goal.matches === number)),
  );
  const ran = new Set<string>();
  context.listeners.push((event) => void (event.type === "step" && ran.add(event.subject)));
  context.emit({ type: "activity", text: "Checking" });
  const execution = await Execution.start(context, before, {
    preview: true,
    runsProgram: true,
    policy: readOnlyPolicy(before),
  });
  const failures = await within(execution, async (): Promise<Failure[]> => {
    const { units } = await loadAsStored(execution, stored, described, true);
    const verifying = live.map(async (generation) => {
      const { failures } = await execution.call("steps", servedOf(state.ledger, generation), "verify");
      return failures.length === 0 && described.includes(generation)
        ? execution.call("verifyFunctions", generation.slot)
        : failures;
    });
    const verified = (await Promise.all(verifying)).flat();
    const deployed = units.filter(({ name }) =>
      state.generations.some(({ slot }) => liveIn(state, slot) && state.ledger.slots[slot]?.unit === name),
    );
    const served = live.map((generation) => servedOf(state.ledger, generation));
    const confirmed = await Promise.all(
      deployed.map(({ name }) =>
        execution.call(
          "confirm",
          name,
          false,
          served.filter(({ unit }) => unit === name),
        ),
      ),
    );
    return [...verified, ...confirmed.flatMap((outcome) => outcome.failures)];
  });
  const isTested = ({ id, slot }: (typeof live)[number]): boolean =>
    ran.has(id) || ran.has(state.ledger.slots[slot]?.unit ?? slot);
  return context.redact({
    exitCode: drift.length + failures.length > 0 ? 1 : 0,
    drift: drift.map((sentence) => context.redactor.redact(sentence)),
    failures: withCodes(failures),
    checked: live.filter(isTested).map(({ id }) => id),
    unchecked: live.filter((generation) => !isTested(generation)).map(({ id }) => id),
  });
}
