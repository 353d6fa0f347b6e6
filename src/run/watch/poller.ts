// Polls without the claim. The program is loaded once, in a preview, and outlives that, so that a poll costs only a read
// of the stack.
import { rmSync } from "node:fs";
import * as path from "node:path";
import { baselinesOf } from "../../core/baseline";
import { ChangeoverError } from "../../core/errors";
import type { Declaration } from "../../core/goal";
import type { Baseline } from "../../core/records";
import { servedOf } from "../../core/served";
import { liveIn, type State, slotsOf } from "../../core/state";
import { type Check, type Round, roundOf } from "../../core/watch/round";
import { Context } from "../context";
import type { Execution } from "../engine/execution";
import type { PreviewOptions } from "../options";
import { previewProgram } from "../planning/preview";
import { PulumiStackDriver } from "../stack-driver";

/** After this long the program is loaded again, with fresh credentials. */
const shift = 3_600_000;

function checksOf(context: Context, execution: Execution, state: State, unit: Declaration): Promise<Check>[] {
  const { name, heal, members } = unit;
  const live = slotsOf(state, name).flatMap((slot) => liveIn(state, slot) ?? []);
  // A fleet may have a health check in place of verify steps.
  const checked = live.filter(({ seal }) => members || seal?.steps.some(({ phase }) => phase === "verify"));
  if (heal && checked.length < live.length)
    context.say(
      "warning",
      `${name} cannot heal: it has no verify step that can be stored. Make one with defineAction.`,
    );
  return checked.map(async (generation) => {
    const { id, slot, uses } = generation;
    const health = generation.lost ? "dead" : await execution.call("health", servedOf(state.ledger, generation), false);
    return { id, slot, unit: name, heals: heal, health, uses };
  });
}

async function checkDeclared(execution: Execution, workflows: string[]): Promise<void> {
  const declared = ((await execution.idle()).workflows ?? []).map(({ name }) => name);
  const missing = workflows.find((name) => !declared.includes(name));
  if (missing === undefined) return;
  throw new ChangeoverError(`A schedule or webhook runs the workflow "${missing}", which the program does not have.`, {
    fix: `It has ${declared.join(", ") || "none"}.`,
  });
}

/** Polls again each time that `hear` resolves to true, until the stack changes or the shift is over. The program must have `workflows`. */
export function poll(
  options: PreviewOptions,
  workflows: string[],
  hear: (round: Round) => Promise<boolean>,
): Promise<void> {
  // On Pulumi Cloud, a preview may have to wait for the account's one update.
  return Context.use({ ...options, waitForLock: "1h" }, async (context) => {
    const driver = new PulumiStackDriver(context, [], async () => {}, undefined);
    try {
      let { state } = await driver.read();
      const { stored } = driver;
      const pinned = {
        baseline: { ...(baselinesOf(state).at(-1) as Baseline), watched: state.ledger.watched },
        unsettled: [],
      };
      const request = { params: state.ledger.params, forced: new Map(), probes: false, pinned };
      await previewProgram(context, stored, state, request, async (execution, { units }) => {
        await checkDeclared(execution, workflows);
        if ((await execution.end(true)).length > 0) return;
        while (driver.stored.newest.text === stored.newest.text) {
          const [sightings, ...checks] = await Promise.all([
            execution.call("lookAgain"),
            ...units.flatMap((unit) => checksOf(context, execution, state, unit)),
          ]);
          const goesOn = await hear(roundOf(state, units, { ...sightings, checks }, Date.now()));
          if (!goesOn || Date.now() - context.startedAt > shift) return;
          ({ state } = await driver.read());
        }
      });
    } finally {
      rmSync(path.join(context.logRoot, context.runId), { recursive: true, force: true });
    }
  });
}
