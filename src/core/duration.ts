import { ChangeoverError } from "./errors";

/** A length of time, with units: "500ms", "90s", "1h30m", "7d". */
export type Duration = string;

const units: Record<string, number> = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000, ms: 1 };
const part = /(\d+(?:\.\d+)?)(ms|s|m|h|d) ?/g;

/** Returns milliseconds. `what` names the setting in the error. A bare number is refused: its unit would be a guess. */
export function parseDuration(text: Duration, what: string): number {
  if (typeof text !== "string" || text === "" || text.replace(part, "") !== "") {
    throw new ChangeoverError(`${what} is ${JSON.stringify(text)}, which is not a duration.`, {
      fix: 'Write a number with a unit (ms, s, m, h or d), such as "90s" or "1h30m".',
    });
  }
  let total = 0;
  for (const [, amount, unit] of text.matchAll(part)) total += Number(amount) * (units[unit ?? ""] ?? 0);
  return Math.round(total);
}

/** The two largest units, for people: "1h30m", "4.2s". */
export function formatDuration(milliseconds: number): string {
  if (milliseconds < 1000) return `${Math.max(0, Math.round(milliseconds))}ms`;
  if (milliseconds < 59_950) return `${Number((milliseconds / 1000).toFixed(1))}s`;
  let rest = Math.round(milliseconds / 1000) * 1000;
  const parts: string[] = [];
  for (const [unit, size] of Object.entries(units)) {
    const amount = Math.floor(rest / size);
    rest -= amount * size;
    if (amount > 0 || parts.length > 0) parts.push(amount > 0 ? `${amount}${unit}` : "");
  }
  return parts.slice(0, 2).join("");
}
