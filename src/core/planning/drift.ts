// What the cloud has that the stack does not say, as `check` reports it.

import { own } from "../data";
import { sightingOf } from "../evidence";
import { waitingIn } from "../promotion";
import { isManaged } from "../stack/checkpoint";
import type { Stored } from "../stack/stored";
import { isChange, mainStep, propertiesOf, topProperty } from "../stack/update";
import { isPlain, labelOf } from "../stack/urn";
import { isSameValue } from "../stack/values";
import { liveIn, mayBeServing, stateOf } from "../state";
import type { Preview } from "./request";

/**
 * One sentence for each difference. A resource that a refresh changed has drifted only if its provider would change it
 * back: `preview` is of the program on the refreshed stack.
 */
export function driftIn(before: Stored, after: Stored, preview: Preview): string[] {
  const { state } = after;
  const lost = state.generations
    .filter(
      (generation) => generation.lost && (mayBeServing(state, generation) || stateOf(state, generation) === "lost"),
    )
    .map(({ id, lost }) => `${id} has lost ${lost?.join(", ")}.`);
  const resources = before.checkpoint.resources.flatMap((was) => {
    if (!isManaged(was) || was.delete) return [];
    const is = after.checkpoint.get(was.urn);
    if (!is) return isPlain(was.urn) ? `${labelOf(was.urn)} is gone from the cloud.` : [];
    const step = mainStep(preview.steps.get(was.urn));
    if (!step || !isChange(step)) return [];
    const listed = propertiesOf(step).map(topProperty);
    const keys = (listed.length > 0 ? listed : Object.keys(was.inputs ?? {})).filter(
      (key) => !isSameValue(was.inputs?.[key], is.inputs?.[key]) || !isSameValue(was.outputs?.[key], is.outputs?.[key]),
    );
    return keys.length > 0 ? `${labelOf(was.urn)} has another ${keys.join(", ")} in the cloud.` : [];
  });
  const slots = [...new Set(state.generations.map(({ slot }) => slot))];
  const open = slots.filter((slot) => own(state.ledger.slots, slot)?.switching);
  // An earlier refresh may have stored that a reader is on a kept generation, and then this one finds nothing new.
  const settled = slots
    .filter((slot) => !open.includes(slot))
    .map((slot) => ({ slot, serve: liveIn(state, slot)?.number }));
  const strayed = sightingOf({ kind: "look", slots: settled, strict: true }, after, after, state).findings;
  return [
    ...lost,
    ...resources,
    ...(resources.length > 0
      ? []
      : strayed.flatMap(({ failure }) => (failure.phase === "switch" ? failure.message : []))),
    ...open
      .filter((slot) => waitingIn(state).every((each) => each.slot !== slot))
      .map((slot) => `A switch of ${slot} was begun, and is not settled.`),
  ];
}
