// Loads the program on the stack as it is stored: every resource is answered from the checkpoint, and each gate shows what is live.
import { own } from "../../core/data";
import { ChangeoverError } from "../../core/errors";
import { refuseReplacingProvider } from "../../core/planning/refusals";
import { asStored } from "../../core/program";
import type { EngineFault } from "../../core/scope/faults";
import { ofType, Targets } from "../../core/scope/patterns";
import { readOnly } from "../../core/scope/treatment";
import { outputsByUnit, servedOf } from "../../core/served";
import { lastShown } from "../../core/settle";
import type { Stored } from "../../core/stack/stored";
import { isPlain, isProvider, rootType, typeOf, types } from "../../core/stack/urn";
import { find, type Generation, slotsOf } from "../../core/state";
import type { Snapshot } from "../../protocol/messages";
import type { EngineEvent } from "../../pulumi/engine-events";
import type { RelayPolicy } from "../../pulumi/relay";
import type { Context } from "../context";
import { EngineEnded, Execution } from "./execution";

/** It targets nothing of the program's. */
export function readOnlyPolicy(stored: Stored): RelayPolicy {
  return {
    targets: new Targets([ofType(types.ledger)]),
    treat: (registration) => readOnly(stored, registration),
    stackOutputs: () => undefined,
  };
}

/** `build` runs only for the `replayed` generations, and no step runs. With `confirming`, the results of confirm steps wait for those to run. */
export async function loadAsStored(
  execution: Execution,
  stored: Stored,
  replayed: Generation[] = [],
  confirming = false,
): Promise<Snapshot> {
  const { state } = stored;
  await execution.load(state, {
    kind: "settle",
    builds: Object.fromEntries(replayed.map((generation) => [generation.slot, asStored(stored, generation)])),
    planned: [],
    existing: outputsByUnit(
      state,
      state.generations.filter((generation) => !replayed.includes(generation)),
    ),
    params: state.ledger.params,
  });
  return openAsStored(execution, stored, confirming);
}

/** Opens each gate of a program that has been loaded, on what is live. */
export async function openAsStored(execution: Execution, stored: Stored, confirming = false): Promise<Snapshot> {
  const { state } = stored;
  for (const { name, members } of (await execution.idle()).units) {
    const shown = slotsOf(state, name)
      .flatMap((slot) => find(state, slot, own(state.ledger.slots, slot)?.live ?? lastShown(state, slot).serve) ?? [])
      .filter(({ seal }) => seal);
    await execution.open({
      unit: name,
      seals: shown.flatMap((generation) => stored.placementOf(generation).seal?.urn ?? []),
      served: members || shown.length > 0 ? shown.map((generation) => servedOf(state.ledger, generation)) : undefined,
      percent: 0,
      confirmed: confirming ? undefined : (own(state.ledger.confirmed, name) ?? {}),
    });
  }
  return execution.idle();
}

/** Runs `act` in an update or preview, and closes that. If the engine ends first, its reason is thrown. */
export async function within<T>(execution: Execution, act: () => Promise<T>): Promise<T> {
  const result = await act().then(
    (value) => ({ value }),
    (error: unknown) => ({ error }),
  );
  const [fault] = await execution.close();
  if ("value" in result) return result.value;
  if (result.error instanceof EngineEnded)
    throw new ChangeoverError(fault?.message ?? result.error.message, { exitCode: 1 });
  throw result.error;
}

/**
 * A refresh or a destroy runs no program, and uses the providers' stored credentials. This stores today's, by an update
 * that changes nothing else. A preview first shows that no provider would be replaced.
 */
export async function renewProviders(context: Context, stored: Stored): Promise<void> {
  for (const preview of [true, false]) {
    const execution = await Execution.start(context, stored, {
      preview,
      runsProgram: true,
      policy: readOnlyPolicy(stored),
    });
    await within(execution, async () => {
      await loadAsStored(execution, stored);
      // A default provider is configured when a resource first asks for it.
      await execution.during(execution.relay.held?.keepRest() ?? Promise.resolve());
      await execution.end(false);
    });
    refuseReplacingProvider(execution, stored.state, stored);
  }
}

/** Deletes all but the providers and the ledger, in an update, so that the program is there to run delete hooks. */
export async function deleteWithHooks(
  context: Context,
  stored: Stored,
  onEvent: (event: EngineEvent) => void,
): Promise<EngineFault[]> {
  const { state, checkpoint, newest } = stored;
  const policy: RelayPolicy = {
    treat: ({ urn, needs }) => {
      const isFree = isProvider(urn) && isPlain(urn) && needs.every((need) => typeOf(need) === rootType);
      return isFree || typeOf(urn) === rootType ? { kind: "send" } : { kind: "answer", stored: checkpoint.get(urn) };
    },
    stackOutputs: () => undefined,
  };
  const execution = await Execution.start(context, stored, { preview: false, runsProgram: true, policy, onEvent });
  return within(execution, async () => {
    if (typeof newest.text === "string") await execution.writeLedger(newest.sequence, newest.text);
    const newestOfEach = new Map(
      state.generations.toSorted((a, b) => a.number - b.number).map((each) => [each.slot, each]),
    );
    await loadAsStored(execution, stored, [...newestOfEach.values()]);
    return execution.end(true);
  });
}
