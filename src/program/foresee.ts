import type { Json } from "../core/data";
import type { Deed } from "../core/drill/isolation";
import type { SessionBase } from "./session-base";

/** Shows a drill's preview a step that is declared, so that it can object before anything is created. */
export function foresee({ link }: SessionBase, step: Omit<Deed, "args">, args: Promise<Json>): void {
  if (!link.directive.drill || link.directive.kind !== "preview") return;
  // The step is judged again before it runs, and fails then.
  args.then((data) => link.channel.call("vet", { ...step, args: data })).catch(() => {});
}
