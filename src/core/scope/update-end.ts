// Whether an update may end well, which lets Pulumi delete.
import { liveGenerations } from "../baseline";
import { ChangeoverError } from "../errors";
import { type Pass, slotOrders } from "../pass";
import { mentions } from "../stack/mentions";
import { isDefaultProvider, isPlain, labelOf, rootType, typeOf, types } from "../stack/urn";
import { find } from "../state";
import type { Declarations } from "./declarations";
import { surprise } from "./guard";
import type { Setting } from "./scope";

export interface UpdateEnd {
  /** The update may end well, and Pulumi then deletes what is targeted and was not sent. Otherwise it must be failed. */
  deletes: boolean;
  /** It has deletes to make that it could not, and another try can. Or its deletes may undo its work. */
  again: boolean;
}

/** What a try has applied is due again once the readers are to be somewhere else. */
export function forgetStaleRetry({ pass, lessons }: Setting): void {
  if (lessons.retry?.switches !== switchesOf(pass)) lessons.retry = undefined;
}

/** Refuses to go on if a generation that is about to retire has a reader that would be left on it. */
export function checkReaders(update: Declarations): void {
  const { stored } = update.setting;
  const { removed, deletable } = update.scope;
  const left = stored
    .readersOf(removed)
    .find((urn) => stored.checkpoint.get(urn) && !update.isAccounted(urn) && !deletable.has(urn));
  if (left) throw undeclared(left);
}

/** `complete`: every gate has opened, so the program has declared all that it will. */
export function endOf(update: Declarations, complete: boolean): UpdateEnd {
  const { pass, stored, lessons } = update.setting;
  const { checkpoint } = stored;
  const { targets, deletable, expendable, urgent, readers, keepsOldCopy, traces } = update.scope;
  const isTargeted = (urn: string): boolean => isPlain(urn) && (targets?.has(urn) ?? true);
  const unsent = checkpoint.resources
    .filter((resource) => !resource.delete && !resource.viewOf && isTargeted(resource.urn))
    .map(({ urn }) => urn)
    .filter(
      (urn) =>
        !update.isAccounted(urn) && !isDefaultProvider(urn) && typeOf(urn) !== types.ledger && typeOf(urn) !== rootType,
    );
  const isTakenIn = (urn: string): boolean => expendable.has(urn) && lessons.retry?.undeclared.has(urn) === true;
  const mayGo = (urn: string): boolean =>
    update.undone.has(urn) ||
    ((deletable.has(urn) || isTakenIn(urn)) &&
      (complete || pass.kind === "forward" || !stored.declaredInApply().has(urn)));
  const staying = unsent.filter((urn) => !mayGo(urn));
  if (pass.kind === "settle" && update.switching.length > 0 && pass.purpose !== "repeat") {
    const left = staying.find((urn) => readers.has(urn) && mentions(checkpoint.get(urn)?.inputs, traces));
    if (left) throw undeclared(left);
  }
  if (pass.purpose === "rollback") {
    const kinds = [...update.sent.values()].filter(({ inApply }) => inApply).map(({ urn }) => typeOf(urn));
    const last = unsent.find((urn) => urgent.has(urn) && wasBefore(update, urn) && !kinds.includes(typeOf(urn)));
    if (last) throw undeclared(last);
  }
  const unplanned =
    pass.last &&
    !lessons.retry &&
    staying.find((urn) => checkpoint.get(urn)?.custom && update.setting.preview?.registrations.has(urn));
  if (unplanned) throw surprise(labelOf(unplanned), "the program no longer declares it", undefined);

  const replacedNow = [...update.sent.values()]
    .filter(({ urn, answer }) => answer?.id && isPlain(urn) && answer.id !== (update.storedAs(urn)?.id ?? answer.id))
    .map(({ urn }) => urn);
  const replaced = [...replacedNow, ...checkpoint.oldCopies.map(({ urn }) => urn)].filter(isTargeted);
  const kept = replaced.filter((urn) => keepsOldCopy(urn, replacedNow.includes(urn)));
  const earlier = lessons.retry;
  lessons.retry = undefined;
  if (staying.length + kept.length === 0 && !update.hasRenamed)
    return { deletes: true, again: pass.underPlan === true && undoesMove(update, replaced) };

  const isSwitch = update.switching.length > 0;
  const due = [
    ...replaced.filter((urn) => !kept.includes(urn) && (!isSwitch || update.unitOf(urn) !== undefined)),
    ...unsent.filter((urn) => mayGo(urn) && (!isSwitch || urgent.has(urn) || update.undone.has(urn))),
    ...update.scope.removed,
  ];
  if (due.length === 0) return { deletes: false, again: false };
  const blocker = [...staying, ...kept].find(
    (urn) => earlier?.undeclared.has(urn) || (kept.includes(urn) && earlier?.applied.has(urn)),
  );
  if (blocker) {
    throw new ChangeoverError(
      `Pulumi cannot make this pass's deletes without deleting ${labelOf(blocker)}, which must stay.`,
      {
        code: "plan-refused",
        fix: "Declare it as it was, and change it in a run of its own.",
      },
    );
  }
  lessons.retry = {
    switches: switchesOf(pass),
    applied: new Set([...(earlier?.applied ?? []), ...update.sent.keys()]),
    undeclared: new Set([...(earlier?.undeclared ?? []), ...staying]),
  };
  return { deletes: false, again: true };
}

/** An old copy that no sweep could delete may detach the very server that readers have just been moved to. */
function undoesMove(update: Declarations, replaced: string[]): boolean {
  const { pass, state, stored } = update.setting;
  const copies = stored.checkpoint.oldCopies.filter(
    ({ urn }) => replaced.includes(urn) && update.unitOf(urn) !== undefined,
  );
  const arrived = slotOrders(pass).flatMap(({ slot, switches, serve }) => (switches && find(state, slot, serve)) || []);
  return copies.some(({ inputs }) =>
    mentions(
      inputs,
      arrived.flatMap((each) => stored.identityOf(each)),
    ),
  );
}

/** It is more than what an open switch has added. */
function wasBefore(update: Declarations, urn: string): boolean {
  const { state, stored } = update.setting;
  return stored.checkpoint.get(urn)?.custom === true && stored.naming([urn], liveGenerations(state)).length > 0;
}

function switchesOf(pass: Pass): string {
  return JSON.stringify(
    slotOrders(pass).flatMap(({ slot, switches, serve, trial }) => (switches ? [slot, serve, trial] : [])),
  );
}

function undeclared(urn: string): ChangeoverError {
  return new ChangeoverError(
    `${labelOf(urn)} reads a generation that is going, and the program as it is now does not declare it.`,
    {
      code: "plan-refused",
      fix: "Declare it again, or run `changeover up` first.",
    },
  );
}
