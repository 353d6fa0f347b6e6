// How both recipes refuse.
import { type ActionContext, ChangeoverError } from "../../index";
import type { Facts, Kind } from "./inspection";

export interface Obstacle {
  /** Such as "unlogged table app.public.jobs". */
  name: string;
  /** What would go wrong, and how to mend it. */
  problem: string;
  /** Whether a person who names it may go on all the same. */
  acceptable: boolean;
}

export const mustMend = (name: string, problem: string): Obstacle => ({ name, problem, acceptable: false });
export const mayAccept = (name: string, problem: string): Obstacle => ({ name, problem, acceptable: true });

/** An obstacle for each thing of a kind, but for those that `except` names. */
export function each<Asked extends Kind>(
  facts: Facts<NoInfer<Asked>>,
  kind: Asked,
  make: (name: string, value: string) => Obstacle,
  except: Iterable<string> = [],
): Obstacle[] {
  const exempt = new Set(except);
  return [...facts[kind]].flatMap(([name, value]) => (exempt.has(name) ? [] : make(`${kind} ${name}`, value)));
}

export function checkAccept(recipe: string, accept: unknown = []): void {
  if (Array.isArray(accept) && accept.every((name) => typeof name === "string")) return;
  throw new ChangeoverError(`${recipe} was told to accept ${JSON.stringify(accept)}.`, {
    fix: 'Give a list of names, such as ["unlogged table app.public.cache"].',
  });
}

/** More would not fit in a step's error. */
const mostShown = 15;

/** Throws if an obstacle is left that `accept` does not name. `what` is "The move" or "The upgrade". */
export function refuse(context: ActionContext, what: string, found: Obstacle[], accept: readonly string[] = []): void {
  const left = found.filter(({ name, acceptable }) => !(acceptable && accept.includes(name)));
  for (const { name } of found.filter((obstacle) => !left.includes(obstacle))) context.log(`Accepted: ${name}\n`);
  if (left.length === 0) return;

  const lines = left.map(({ name, problem }) => `${name}: ${problem}`);
  const rest = lines.splice(mostShown);
  if (rest.length > 0) {
    context.log(`${rest.join("\n")}\n`);
    lines.push(`The step's log has ${rest.length} more.`);
  }
  const names = new Set(left.filter(({ acceptable }) => acceptable).map(({ name }) => name));
  const otherwise = names.size > 0 ? ` To go on as they are, add these to accept: ${JSON.stringify([...names])}` : "";
  throw new ChangeoverError([`${what} is refused.`, ...lines].join("\n"), {
    fix: `Mend each, and run it again.${otherwise}`,
  });
}
