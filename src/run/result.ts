import { canRetry } from "../core/attempt";
import type { Ending } from "../core/converge";
import { withCodes } from "../core/failure-codes";
import type { Failure } from "../core/pass";
import { waitingIn } from "../core/promotion";
import { idOf, slotOf } from "../core/state";
import { quote } from "../system/shell";
import type { Result, Status } from "./events";
import type { PulumiStackDriver } from "./stack-driver";
import { statusOf } from "./status";

export function quoted(word: string): string {
  return /^[\w./-]+$/.test(word) ? word : quote(word);
}

/** What a person can do with the candidates that wait. */
export function nextForWaiting({ stack, units }: Status): Result["next"] {
  const waiting = units.flatMap(({ unit, member, generations }) =>
    generations
      .filter((each) => each.waiting)
      .map(({ number, address }) => ({ id: idOf(slotOf(unit, member), number), address })),
  );
  if (waiting.length === 0) return [];
  const next = [
    ...waiting.map(({ id, address }) => [`ssh ${quoted(id)}`, address ? `it is at ${address}` : "logs in to it"]),
    ["promote", "verifies it again, and switches"],
    ["discard", "deletes it"],
  ];
  return next.map(([words, why = ""]) => ({ command: `changeover ${words} --stack ${stack}`, why }));
}

export function resultOf(
  { context, stored, pauses }: PulumiStackDriver,
  command: string,
  ending: Ending | undefined,
): Result {
  const status = statusOf(context.stack.name, stored);
  const failures = withCodes(ending?.failures ?? []);
  const among = (...phases: Failure["phase"][]): Failure[] => failures.filter(({ phase }) => phases.includes(phase));
  const former = Object.values(stored.state.ledger.readers ?? {}).flatMap(({ units, inputs }) => (inputs ? units : []));
  const isWaiting = failures.length === 0 && waitingIn(stored.state).length > 0;
  const open = status.units.filter(({ unit, switching, generations }) => {
    const serving = generations.filter((generation) => generation.serving);
    return (
      switching &&
      !isWaiting &&
      (serving.length > 1 ||
        (former.includes(unit) && serving.some(({ state }) => state !== "live" && state !== "updating")))
    );
  });
  const stuck = ending?.stranded === true || open.length > 0;
  const outcome = !ending
    ? "declined"
    : failures.length === 0
      ? "done"
      : among("interrupted").length > 0
        ? "interrupted"
        : stuck
          ? "stuck"
          : "failed";

  const line = (words: string): string => `changeover ${words} --stack ${context.stack.name}`;
  const stillWaits = /^(promote|discard)/.test(command) && waitingIn(stored.state).length > 0;
  const again = command === "destroy" || command.startsWith("rollback") || stillWaits ? command : "up";
  const next: Result["next"] = [];
  const stopped = status.units.filter(({ paused }) => paused).map(({ unit, member }) => slotOf(unit, member));
  const goesOn = stopped.length > 0 ? `${stopped.join(", ")} may stand still until then` : "goes on from here";
  if (outcome === "interrupted") next.push({ command: line(again), why: goesOn });
  else if (failures.length > 0) next.push({ command: line(again), why: "once the cause is fixed" });
  const failed = stored.state.generations.filter(
    (each) => canRetry(stored.state, each) && failures.some(({ subject }) => subject === each.id),
  );
  if (failed.length > 0)
    next.push({
      command: line(`retry ${failed.map(({ slot }) => quoted(slot)).join(" ")}`),
      why: "or goes on from that step",
    });
  if (failures.length > 0 && again === "up") {
    for (const { unit, member } of open.filter(({ generations }) => generations.some(({ state }) => state === "live")))
      next.push({
        command: line(`rollback ${quoted(slotOf(unit, member))}`),
        why: "returns to the generation that was live",
      });
  }
  for (const subject of new Set(among("handOver").map(({ subject = "" }) => subject)))
    next.push({ command: line(`${again} --assume-stopped ${quoted(subject)}`), why: "once you have stopped it" });
  for (const { subject = "" } of among("retire", "leave")) {
    next.push({
      command: line(`${command === "destroy" ? command : "up"} --skip-retire ${quoted(subject)}`),
      why: `deletes ${subject} without retiring it`,
    });
  }
  if (outcome === "done") next.push(...nextForWaiting(status));
  const exitCode = outcome === "stuck" ? 4 : outcome === "done" ? 0 : 1;
  return {
    outcome,
    exitCode,
    failures,
    status,
    seen: ending?.seen ?? [],
    pauses: pauses.in(stored.state),
    next,
    milliseconds: Date.now() - context.startedAt,
  };
}
