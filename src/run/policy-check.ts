// Which passes the policy packs check. Pulumi shows a pack the resources that a pass only holds, too. So a server that
// breaks a new rule would fail the very pass that moves its readers to a server that keeps it.
import type { Outcome, Pass } from "../core/pass";
import type { Targets } from "../core/scope/patterns";
import { labelOf, rootType, typeOf } from "../core/stack/urn";
import type { EngineEvent } from "../pulumi/engine-events";
import type { Context } from "./context";

type Ending = Pick<Outcome, "failures" | "again">;

/** The runs whose last checked pass was stopped by held resources alone. */
const repeating = new WeakSet<Context>();

export class PolicyCheck {
  /** Whether the pass's update gets the packs. Going back and deleting bring nothing new, and no pack may stop them. */
  readonly applies: boolean;
  private readonly violators = new Set<string>();

  constructor(
    private readonly context: Context,
    { purpose }: Pass,
    private readonly targets: Targets | undefined,
  ) {
    this.applies = purpose === "apply" && !repeating.delete(context);
  }

  hear({ policyEvent }: EngineEvent): void {
    if (policyEvent?.enforcementLevel === "mandatory") this.violators.add(policyEvent.resourceUrn ?? "");
  }

  /** A pass that only held resources have stopped is run once more, without the packs. */
  judge(ending: Ending): Ending {
    const { context, targets, violators } = this;
    const isHeld = (urn: string): boolean => urn !== "" && typeOf(urn) !== rootType && targets?.has(urn) === false;
    if (violators.size === 0 || ![...violators].every(isHeld) || context.options.signal?.aborted) return ending;
    repeating.add(context);
    for (const urn of violators)
      context.say(
        "warning",
        `${labelOf(urn)} breaks a policy, and is left as it is. One update is repeated unchecked.`,
      );
    return { failures: [], again: true };
  }
}
