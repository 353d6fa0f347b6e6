// The four things that a drill puts a program through. Each gives what went wrong, if it did not end as it should.
import { drillStep } from "../../core/drill/directive";
import type { Failure } from "../../core/pass";
import type { Event, Result } from "../events";
import type { DrilledUnit } from "./jobs";
import { Killed } from "./launch";
import type { DrillSession } from "./session";
import type { DrillPart } from "./types";

type Part = (session: DrillSession, units: DrilledUnit[]) => Promise<Failure[]>;

function hasCandidate({ status }: Result): boolean {
  return status.units.some(({ generations }) => generations.some(({ waiting }) => waiting));
}

/** Whatever waits is promoted at once. All that the stack has is the drill's own, so it may delete servers that hold data. */
async function release(
  session: DrillSession,
  number: number,
  more: { fails?: boolean; killAt?: (event: Event) => boolean } = {},
): Promise<Result> {
  const given = { release: number, options: { deleteData: session.deployed }, ...more };
  let { result } = await session.run("up", given);
  // A canary may wait at each of its stages, of which there are fewer than 100.
  for (let count = 0; count < 100 && result.failures.length === 0 && hasCandidate(result); count++)
    ({ result } = await session.run("promote", given));
  return result;
}

async function rollBack(session: DrillSession, number: number, units: string[]): Promise<Failure[]> {
  const options = { deleteData: session.deployed };
  return (await session.run("rollback", { release: number, units, options })).result.failures;
}

async function failedRelease(session: DrillSession): Promise<Failure[]> {
  const { failures, status } = await release(session, 2, { fails: true });
  const others = failures.filter(({ step }) => step !== drillStep);
  if (others.length > 0) return others;
  if (failures.length === 0) return [{ phase: "program", message: "The release that should fail switched nothing." }];
  // With onFailure: "stop", it is a person who goes back.
  const open = status.units.filter(
    ({ switching, generations }) => switching && generations.filter(({ serving }) => serving).length > 1,
  );
  return open.length > 0 ? rollBack(session, 2, [...new Set(open.map(({ unit }) => unit))]) : [];
}

/** Accepts the moment at which the first reader is being moved, or the next one after it that leaves the switch open. */
function inSwitch(): (event: Event) => boolean {
  let hasBegun = false;
  return (event) => {
    if (event.type === "generation") hasBegun ||= event.state === "switching" || event.state === "updating";
    const movesReader = event.type === "resource" && event.subject === undefined;
    const isPast = event.type === "activity" || (event.type === "step" && event.phase === "confirm");
    return hasBegun && (movesReader || isPast);
  };
}

async function kill(session: DrillSession): Promise<Failure[]> {
  const survivor = await release(session, 3, { killAt: inSwitch() }).catch((error) =>
    error instanceof Killed ? undefined : Promise.reject(error),
  );
  if (survivor?.failures.length) return survivor.failures;
  if (survivor) return [{ phase: "program", message: "The release that should be killed switched nothing." }];
  session.emit({ type: "activity", text: "Killed in the switch. Running up again" });
  return (await release(session, 3)).failures;
}

/** A unit that keeps nothing goes back as its users would take it: the earlier version is released again. */
async function rollback(session: DrillSession, units: DrilledUnit[]): Promise<Failure[]> {
  const keeping = units.flatMap(({ name, keepsPrevious }) => (keepsPrevious ? name : []));
  const failures = keeping.length > 0 ? await rollBack(session, 3, keeping) : [];
  return failures.length > 0 || keeping.length === units.length ? failures : (await release(session, 1)).failures;
}

export const parts: [DrillPart["name"], Part][] = [
  ["release", async (session) => (await release(session, 1)).failures],
  ["failed release", failedRelease],
  ["kill", kill],
  ["rollback", rollback],
];
