import { isSwitch, type Pass } from "../pass";
import type { Stored } from "../stack/stored";
import { isTemporary } from "../stack/temporary";
import type { Generation } from "../state";

/**
 * The temporary resources that a pass deletes from the generations that it holds. Only the passes that close a
 * deployment do, forward or back, so that no switch waits for it. A tainted generation keeps its own, to be looked into.
 */
export function spentIn(pass: Pass, stored: Stored, held: Generation[]): string[] {
  const isClosing = !isSwitch(pass) && (pass.kind === "forward" || Boolean(pass.check?.length));
  return isClosing ? stored.urnsOf(held.filter(({ seal }) => seal)).filter(isTemporary) : [];
}
