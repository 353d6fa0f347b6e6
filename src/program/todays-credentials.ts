// Gives a stored step the credentials that the program declares today, besides its own.
import { type Connection, todayKey } from "../actions/ssh/connection";
import { canonical, isRecord, type Json, reveal, secretKey } from "../core/data";
import type { Seal, StoredStep } from "../core/records";
import { withTodaysSecrets } from "../steps/rotated-secrets";
import type { StepRun } from "../steps/runner";

type Step = Pick<StoredStep, "kind" | "args">;

/** The connection of a built-in action that works over SSH. */
export function connectionOf({ kind, args }: Step): Connection | undefined {
  if (!/^changeover:(ssh|ansible)\./.test(kind)) return undefined;
  return (reveal(args) as { connection?: Connection } | null)?.connection;
}

export function withTodaysCredentials(
  step: StoredStep,
  today: Pick<Seal, "steps" | "host"> | undefined,
): Pick<StepRun, "args" | "fallback"> {
  const { steps = [], host } = today ?? {};
  const namesake = steps.find(({ name }) => name === step.name);
  if (connectionOf(step) && isRecord(step.args)) {
    const closest = [namesake && connectionOf(namesake), reveal(host)].filter(Boolean);
    const offered = closest.length > 0 ? closest : steps.flatMap((other) => connectionOf(other) ?? []);
    return { args: { ...step.args, connection: offering(step.args.connection, offered as Json) } };
  }
  const args = namesake?.kind === step.kind ? withTodaysSecrets(step.args, namesake.args) : step.args;
  return canonical(args) === canonical(step.args) ? { args } : { args, fallback: step.args };
}

function offering(connection: Json | undefined, offered: Json): Json {
  if (!isRecord(connection)) return connection ?? null;
  if (secretKey in connection) return { [secretKey]: offering(connection[secretKey], offered) };
  return { ...connection, [todayKey]: offered };
}
