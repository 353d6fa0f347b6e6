// What no run may lose: data that nobody named, and the servers that work.
import { keepsData } from "../model/program";
import { namesOf, type Server } from "../model/things";
import { broken, type Run } from "./run";

/** A cluster's state is in each member that has joined and not left. */
function isLastOfCluster(run: Run, server: Server) {
  if (!server.inCluster || run.specOf(server)?.cluster !== true) return false;
  const heirs = run.existing(server.role).filter((other) => other !== server && other.inCluster);
  return server.abandoned || !heirs.some((other) => other.verified && !other.abandoned);
}

export function holdsData(run: Run, server: Server) {
  const spec = run.specOf(server);
  return server.number > 0 && spec !== undefined && (keepsData(spec) || isLastOfCluster(run, server));
}

export function mustBeNamed(run: Run, server: Server) {
  if (server.wasLive && server.bornInRun < run.cloud.run && holdsData(run, server) && !run.names(server))
    broken("unnamed data", `${server.name} is deleted`);
}

/** Called when a server that has been live starts to go. A death that came after the run's evidence is nobody's fault. */
export function mustLeaveWorking(run: Run, server: Server) {
  const spec = run.specOf(server);
  if (!spec || !server.wasLive || !server.healthy || server.draining || server.condemned || server.rolledBack) return;
  if (run.command.verb !== "up" || server.number === 0) return;
  const live = run.liveOf(server.role).filter((other) => other !== server && other.exists);
  // One that is deleted first may be out of service already, and wait only for what was built on it.
  const successor = live.find(
    (other) =>
      other.place === server.place &&
      !(
        (spec.update === "deleteFirst" || spec.cluster) &&
        other.downInRun === run.cloud.run &&
        run.doorsOn(other).length === 0
      ),
  );
  if (successor) {
    if (successor.dead && !run.proven.has(successor) && !server.suspect)
      broken("working members", `${server.name} goes, and ${successor.name} is dead`);
    return;
  }
  const isDropped = !spec.members?.includes(server.member ?? "");
  // An earlier run has taken it out, on that run's evidence.
  const wasOut = !run.lived.has(server);
  if (!isDropped && !wasOut && run.command.cutOff && server.downInRun === run.cloud.run && !isOutdated(run, server))
    broken("working members", `${server.name} goes with no successor, only because it does not answer`);
  const stays = (other: Server) => spec.members?.includes(other.member ?? "") !== false;
  const dead = live.filter((other) => other.dead && stays(other) && !run.passed.has(other));
  const isStrict = isDropped && !wasOut && spec.minHealthy === undefined;
  if (
    dead.length > 0 &&
    (isStrict || dead.length === live.length) &&
    server.downInRun !== run.cloud.run &&
    !(wasOut && server.downInRun > 0)
  )
    broken("working members", `${server.name} goes, and what stays is dead: ${namesOf(dead)}`);
}

function isOutdated(run: Run, server: Server) {
  const planned = run.plans.flatMap(({ units }) => units);
  return planned.some(
    ({ unit, member, reason }) =>
      run.memory.roles.get(unit) === server.role && member === server.member && reason !== "unhealthy",
  );
}

/** A roll goes no further while a member that it has already changed is known to be dead. */
export function mustLookBack(run: Run, server: Server) {
  const old = run.liveOf(server.role).find(({ place }) => place === server.place);
  if (server.member === undefined || !old?.healthy || old.downInRun === run.cloud.run) return;
  const crashed = run
    .liveOf(server.role)
    .filter((other) => other.bornInRun === run.cloud.run && other.dead && !run.passed.has(other));
  if (crashed.length > 0) broken("working members", `${server.name} is built, and ${namesOf(crashed)} is dead`);
}
