// The rules of what only one server may have, and of members that are updated in place.
import type { StepPhase } from "../model/faults";
import { type Door, namesOf, type Server } from "../model/things";
import { broken, type Run } from "./run";

export function beforeHolderStep(run: Run, phase: StepPhase, server: Server) {
  if (phase === "handOver") server.works = false;
  if (phase !== "takeOver") return;
  const rivals = run
    .existing(server.role)
    .filter((other) => other !== server && other.place === server.place && other.holds);
  if (rivals.length > 0) broken("one holder", `${server.name} takes over, and ${namesOf(rivals)} has not handed over`);
  if (!server.verified) broken("gated", `${server.name} takes over, and is not verified`);
  // A step that reaches no server starts nothing.
  server.holds ||= !server.dead && !run.cloud.luck.cutsOff(server.name);
}

export function afterHolderStep(phase: StepPhase, server: Server) {
  if (phase === "handOver") server.holds = false;
  if (phase === "takeOver") Object.assign(server, { works: true, poweredOff: false });
}

/** A person who removes an attachment from the program has asked for just that. */
export function mustBeUnmounted(run: Run, door: Door, urn: string) {
  const isAsked = run.command.verb === "up" && run.roleOf(door) === undefined;
  const holder = door.servers.find(({ holds, exists }) => holds && exists);
  if (holder && urn.includes("VolumeAttachment") && !isAsked)
    broken("mounted", `${door.name} is pulled from ${holder.name}`);
}

export function mustHaveStopped(server: Server) {
  if (server.holds && !server.excused) broken("one holder", `${server.name} is deleted, and has not handed over`);
}

/** Called when a run ends with exit 0 or 1, for the units whose switch it has made or undone. */
export function mustBeAtWork(run: Run, exitCode: number) {
  if (run.command.verb === "destroy") return;
  for (const server of run.cloud.servers.filter(({ live, exists }) => live && exists)) {
    const { role, place, poweredOff, adopted, condemned, dead } = server;
    // While a candidate waits, a switch may stay open, and then the work is with the generation that it moved to.
    const isOpen = exitCode === 0 && run.memory.open.has(role);
    const works = server.works || (isOpen && run.existing(role).some((other) => other.place === place && other.works));
    const isOwed =
      (exitCode === 0 && run.command.verb === "up") || (run.switching.has(role) && !run.memory.open.has(role));
    if (
      isOwed &&
      run.specOf(server)?.handsOver &&
      !(works || poweredOff || adopted || condemned || run.memory.updating.has(server) || dead)
    )
      broken("at work", `exit ${exitCode}, and ${server.name} has not taken over`);
  }
}

export function mustBeDrained(run: Run, server: Server) {
  if (server.member === undefined || run.memory.updating.has(server)) return;
  const { batch = 1 } = run.specOf(server) ?? {};
  const door = run
    .doorsOn(server)
    .find((each) => !each.drifted && run.serversOn(each).filter(({ exists, live }) => exists && live).length > batch);
  if (door && run.roleOf(door) === server.role) broken("drained", `${server.name} is changed under ${door.name}`);
}
