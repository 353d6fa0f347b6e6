// Completes a plan for the person who reviews it.
import { type Release, rollbackWarnings } from "../../core/left-release";
import { declaredIn } from "../../core/stack/contents";
import { generationTypeOf, isProvider, nameOf } from "../../core/stack/urn";
import { liveIn } from "../../core/state";
import type { Plan } from "../events";
import type { PreparedPlan, PulumiStackDriver } from "../stack-driver";
import { outputsIn } from "../status";
import { diffOf } from "./diff";

/** By slot: what the program describes, where a plan changes the live generation. */
function releasesIn({ preview, goal }: PreparedPlan): Map<string, Release> {
  const changing = goal.units.flatMap(({ slots }) => slots.filter(({ change }) => change).map(({ slot }) => slot));
  const custom = [...preview.registrations.values()].filter(({ kind, urn }) => kind === "custom" && !isProvider(urn));
  return new Map(
    preview.builds
      .filter(({ slot, compared }) => changing.includes(slot) && compared === liveIn(preview.state, slot))
      .map(({ slot, type, seal: { fingerprint } }) => {
        const resources = custom
          .filter(({ urn }) => generationTypeOf(urn) === type)
          .map((registration) => ({ name: nameOf(registration.urn), declared: declaredIn(registration) }));
        return [slot, { fingerprint, resources }];
      }),
  );
}

export function forReview({ context, stored }: PulumiStackDriver, prepared: PreparedPlan): Plan {
  const { plan, preview } = prepared;
  return {
    ...plan,
    diff: context.options.diff ? diffOf(prepared, outputsIn(stored.checkpoint), context.redactor) : undefined,
    warnings: [...rollbackWarnings(preview.state, releasesIn(prepared)), ...plan.warnings],
  };
}
