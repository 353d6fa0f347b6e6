import { recordOf, type State } from "../core/state";
import type { Pause } from "./events";

/** Times how long each slot's work stands still in one run. A take-over that fails leaves the pause going. */
export class Pauses {
  private readonly since = new Map<string, number>();
  private readonly ended: { slot: string; milliseconds: number }[] = [];

  note(slot: string, isPaused: boolean): void {
    const since = this.since.get(slot);
    if (isPaused) this.since.set(slot, since ?? Date.now());
    if (isPaused || since === undefined) return;
    this.since.delete(slot);
    this.ended.push({ slot, milliseconds: Date.now() - since });
  }

  in(state: State): Pause[] {
    return this.ended.map(({ slot, milliseconds }) => {
      const { unit = slot, member } = recordOf(state, slot) ?? {};
      return { unit, member, milliseconds };
    });
  }
}
