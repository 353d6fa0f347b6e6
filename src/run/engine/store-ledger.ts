import type { Ledger } from "../../core/records";
import { encode } from "../../format/decode";
import type { PulumiStackDriver } from "../stack-driver";
import { readOnlyPolicy, within } from "./as-stored";
import { Execution } from "./execution";

/** Stores a ledger by an update that changes nothing else, and reads the stack again. */
export async function storeLedger(driver: PulumiStackDriver, ledger: Ledger): Promise<void> {
  const { context, stored } = driver;
  const setup = { preview: false, runsProgram: false, policy: readOnlyPolicy(stored), skipsPolicyPacks: true };
  const execution = await Execution.start(context, stored, setup);
  await within(execution, async () => {
    await execution.writeLedger(stored.newest.sequence + 1, encode(ledger));
    await execution.end(true);
  });
  await driver.read();
}
