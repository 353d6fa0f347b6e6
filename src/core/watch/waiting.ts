import type { Generation, State } from "../state";

/** The generations that wait for `changeover promote`. */
export function waitingIn(_state: State): Generation[] {
  return [];
}
