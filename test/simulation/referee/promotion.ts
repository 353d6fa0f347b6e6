// The rules of candidates that wait for a person, and of `retry`.
import type { Status } from "../../../src/run/events";
import type { Server } from "../model/things";
import { broken, type Run } from "./run";

export function hasWaiting({ units }: Status) {
  return units.some(({ generations }) => generations.some(({ waiting }) => waiting));
}

/** Called before a reader moves to the server. */
export function mustBePromoted(run: Run, server: Server, reader: string) {
  const { as, defers } = run.command;
  if (server.served || server.live || server.adopted || as === "promote") return;
  const heals = run.cloud.servers.some(
    (other) => other.place === server.place && (other.suspect || other.lost || other.condemned),
  );
  const follows = run
    .liveOf(server.role)
    .some((old) => old.release === server.release && old.uses.some(({ lost }) => lost));
  if (server.waits || (defers && !heals && !follows && !run.recovering.has(server.role)))
    broken("promotion", `${reader} moves to ${server.name}, which nobody has promoted`);
}

export function mustUseWhatExists(run: Run, server: Server) {
  const { as, unit = "" } = run.command;
  const [candidate] = run.existing(server.role).filter(({ place, waits }) => place === server.place && waits);
  if (as === "promote" && candidate && run.specOf(server)?.reads === undefined)
    broken("promotion", `${server.name} is built in place of ${candidate.name}`);
  if (
    as === "retry" &&
    run.memory.roles.get(unit) === server.role &&
    server.member === undefined &&
    run.specOf(server)?.reads === undefined
  )
    broken("retry", `it builds ${server.name}`);
}

/** After exit 0. */
export function mustWaitAsSaid(run: Run) {
  for (const server of run.cloud.servers.filter(({ waits, exists }) => waits && exists)) {
    if (!server.verified) broken("promotion", `${server.name} waits, and is not verified`);
    if (run.command.as === "discard") broken("promotion", `${server.name} still waits`);
  }
}
