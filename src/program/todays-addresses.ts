// A generation keeps the addresses that it was sealed with. A step that runs for it gets today's.
import { type MovedAddresses, releasedIn, translated } from "../core/addresses";
import type { Json } from "../core/data";
import { ChangeoverError } from "../core/errors";
import type { Served } from "../core/served";

/** Why a step with these arguments must not run, if they hold an address that the cloud has released. */
export function refusalOf(args: Json, id: string, moved: MovedAddresses | undefined): ChangeoverError | undefined {
  const address = releasedIn(args, moved);
  if (address === undefined) return undefined;
  return new ChangeoverError(
    `It was not run: the cloud has released the address ${address} of ${id}, and another machine may have it now.`,
    { fix: "Give the server an address again and run with --refresh, or replace the unit." },
  );
}

/** The same, for arguments that were made from members' outputs. Those have today's addresses already. */
export function refusalFor(args: Json, members: Served[]): ChangeoverError | undefined {
  const refusals = members.map(({ id, moved = {} }) => {
    const held = Object.values(moved);
    return refusalOf(args, id, Object.fromEntries(Object.entries(moved).filter(([sealed]) => !held.includes(sealed))));
  });
  return refusals.find(Boolean);
}

/** A generation's memory under today's addresses, so that a pinned host key follows its machine. */
export function todaysMemory(
  sealed: Iterable<[string, string]>,
  moved: MovedAddresses | undefined,
): Map<string, string> {
  const entries = [...sealed].filter(([key]) => releasedIn(key, moved) === undefined);
  // What has moved to an address overrides what was known of its former holder.
  const hasMoved = ([key]: [string, string]): number => Number(translated(key, moved) !== key);
  return new Map(
    translated(
      entries.toSorted((a, b) => hasMoved(a) - hasMoved(b)),
      moved,
    ),
  );
}

/** Lends `memory` out under today's addresses, and takes what is changed in it back under the sealed ones. */
export async function withTodaysMemory<T>(
  memory: Map<string, string>,
  moved: MovedAddresses | undefined,
  use: (memory: Map<string, string>) => Promise<T>,
): Promise<T> {
  const before = todaysMemory(memory, moved);
  const after = new Map(before);
  const result = await use(after);
  const back = Object.fromEntries(Object.entries(moved ?? {}).flatMap(([was, now]) => (now ? [[now, was]] : [])));
  for (const key of before.keys()) if (!after.has(key)) memory.delete(translated(key, back));
  for (const [key, value] of after)
    if (before.get(key) !== value) memory.set(translated(key, back), translated(value, back));
  return result;
}
