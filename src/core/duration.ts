import { ChangeoverError } from "./errors";

/** A length of time, with units: "500ms", "90s", "1h30m", "7d". */
export type Duration = string;

const units: Record<string, number> = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000, ms: 1 };
const part = /(\d+(?:\.\d+)?)(ms|s|m|h|d) ?/g;

/** A date cannot be more than 100 million days after 1970. */
const longestDays = 99_000_000;

/** Returns milliseconds. `what` names the setting in the error. A bare number is refused: its unit would be a guess. */
export function parseDuration(text: Duration, what: string): number {
  if (typeof text !== "string" || text === "" || text.replace(part, "") !== "") {
    throw new ChangeoverError(`${what} is ${JSON.stringify(text)}, which is not a duration.`, {
      fix: 'Write a number with a unit (ms, s, m, h or d), such as "90s" or "1h30m".',
    });
  }
  let total = 0;
  for (const [, amount, unit] of text.matchAll(part)) total += Number(amount) * (units[unit ?? ""] ?? 0);
  if (total > longestDays * 86_400_000)
    throw new ChangeoverError(`${what} is "${text}", which ends beyond the last date that can be stored.`, {
      fix: 'For a time that never ends, write "36500d".',
    });
  if (total > 0 && total < 1)
    throw new ChangeoverError(`${what} is "${text}", which is less than a millisecond.`, {
      fix: 'Write "0s", or "1ms" or more.',
    });
  return Math.round(total);
}

/** Node's timers fire at once when they are set for longer than this, about 24 days. */
export const longestTimer: number = 2 ** 31 - 1;

/** Like `parseDuration`, for a time that one timer waits. */
export function parseWait(text: Duration, what: string): number {
  const milliseconds = parseDuration(text, what);
  if (milliseconds <= longestTimer) return milliseconds;
  throw new ChangeoverError(`${what} is "${text}", which is too long to wait.`, { fix: 'Give at most "24d".' });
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
