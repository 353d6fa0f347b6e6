import { own } from "../data";
import { type Diagnosis, isBlind } from "./health";
import type { Round } from "./round";

/** By a key that stays the same while the problem lasts. `over` is said when it has gone. */
export type Problems = Record<string, { text: string; over?: string }>;

/** What a person should hear of. `fault` is why there is no round, and `before` is what has been said. */
export function problemsIn(
  round: Round | undefined,
  diagnosis: Diagnosis | undefined,
  blocked: Record<string, string>,
  fault: string | undefined,
  before: Problems,
): Problems {
  const problems: Problems = {};
  for (const [lane, text] of Object.entries(blocked)) problems[`${lane}: ${text}`] = { text };
  if (fault) problems.poll = { text: `The watcher cannot poll. ${fault}`, over: "The watcher polls again." };
  if (!round || !diagnosis) return problems;
  if (round.paused) problems.paused = { text: `${round.paused} Nothing runs until someone runs \`changeover up\`.` };
  if (isBlind(round)) {
    problems.blind = {
      text: "Every check and look-up fails. The fault may be this machine's network, so nothing is replaced.",
      over: "Checks or look-ups get answers again.",
    };
  }
  for (const [name, text] of Object.entries(round.errors))
    problems[`look-up ${name}`] = { text, over: `The watched ${name} can be read again.` };
  for (const { id, health, heals } of round.checks) {
    // Only a check that passes ends a server's problem. A round that counts for nothing does not.
    const known = own(before, `down ${id}`);
    if (known && health !== "healthy") problems[`down ${id}`] = known;
    if (heals && health === "unknown")
      problems[`unknown ${id}`] = {
        text: `No check can be run on ${id}, so its health is unknown and it is not healed.`,
      };
  }
  for (const { id, heals } of diagnosis.down) {
    const text = `${id} keeps failing its checks.${heals ? "" : " Its unit has not asked to be healed."}`;
    problems[`down ${id}`] = { text, over: `${id} no longer fails, or no longer serves.` };
  }
  for (const name of diagnosis.fleets) {
    problems[`fleet ${name}`] = {
      text: `Most members of ${name} fail together. New servers are unlikely to help, so none is replaced.`,
    };
  }
  return problems;
}
