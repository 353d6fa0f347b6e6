// Stands in for `src/run/journal/locked.ts`. There is no lock, and the journal keeps only what later runs read.
import type { Ending } from "../../../src/core/converge";
import type { Entry } from "../../../src/run/journal/history";
import { resultOf } from "../../../src/run/result";
import { PulumiStackDriver } from "../../../src/run/stack-driver";
import type { Session } from "./session";

export async function locked(
  session: Session,
  command: string,
  act: (driver: PulumiStackDriver) => Promise<Ending | undefined>,
) {
  const record = async (entry: Entry) => {
    session.cloud.luck.point("journal");
    if (entry.kind === "counters" || entry.kind === "planned") session.journal.push(entry);
    if (entry.kind === "pass") session.cloud.note(`pass: ${entry.purpose}`);
  };
  const driver = new PulumiStackDriver(session as never, session.journal, record, undefined);
  const { execute } = driver;
  driver.execute = async (...args) => {
    const outcome = await execute(...args);
    const unforeseen = outcome.failures.filter(({ phase }) => phase === "program");
    for (const { message } of unforeseen) session.cloud.note(`  error: ${message}`);
    return outcome;
  };
  const result = resultOf(driver, command, await act(driver));
  if (!session.cloud.luck.isKilled)
    session.journal.push({ kind: "ended", run: session.runId, at: 0, outcome: result.outcome, errors: [] });
  return result;
}
