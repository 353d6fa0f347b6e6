// Asks the program how it logs in to generations today. It changes nothing, and takes no lock.

import { liveGenerations } from "../../core/baseline";
import { type Json, secretsIn } from "../../core/data";
import { asStored } from "../../core/program";
import type { Stored } from "../../core/stack/stored";
import type { Generation } from "../../core/state";
import type { Context } from "../context";
import { openAsStored, readOnlyPolicy, within } from "../engine/as-stored";
import { Execution } from "../engine/execution";

/** By the ID of each generation that has one. Any part of a connection may be unknown. */
export async function todaysLogins(context: Context, stored: Stored, wanted: Generation[]): Promise<Map<string, Json>> {
  const { state } = stored;
  const live = liveGenerations(state);
  const builds = Object.fromEntries([...live, ...wanted].map((each) => [each.slot, asStored(stored, each)]));
  const execution = await Execution.start(context, stored, {
    preview: true,
    runsProgram: true,
    policy: readOnlyPolicy(stored),
    skipsPolicyPacks: true,
  });
  return within(execution, async () => {
    const { params, watched } = state.ledger;
    // In a preview, the results of steps that never ran are unknown, so code that reads them is skipped.
    await execution.load(state, { kind: "preview", builds, planned: [], existing: {}, params }, watched);
    const { builds: built } = await openAsStored(execution, stored);
    const logins = new Map<string, Json>();
    for (const { id, slot } of wanted.filter(({ slot }) => built[slot]?.phase === "ready")) {
      const { host, login = host } = await execution.call("draft", slot);
      context.mask(secretsIn(login));
      if (login) logins.set(id, login);
    }
    return logins;
  });
}
