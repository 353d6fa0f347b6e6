// The rules that only fleets have.
import { namesOf, type Server } from "../model/things";
import { broken, type Run } from "./run";

export function mustKeepMinimum(run: Run, server: Server) {
  const minimum = run.specOf(server)?.minHealthy;
  if (minimum === undefined || !server.healthy || server.draining || server.condemned || !run.lived.has(server)) return;
  const isOut =
    (run.memory.updating.has(server) || run.specOf(server)?.cluster) &&
    !server.inCluster &&
    run.doorsOn(server).length === 0;
  if (isOut || server.downInRun === run.cloud.run || run.command.verb === "rollback") return;
  const left = run
    .liveOf(server.role)
    .filter(
      (other) => other !== server && (other.healthy || (other.diedInRun === run.cloud.run && run.passed.has(other))),
    );
  if (left.length < minimum) broken("minHealthy", `only ${namesOf(left)} without ${server.name}`);
}

export function mustFitBatch(run: Run, server: Server) {
  const spec = run.specOf(server);
  const live = run.liveOf(server.role).filter(({ exists }) => exists);
  // A fleet with no member left is rebuilt whatever is in the way.
  if (!spec?.members || run.command.keepFailed || live.length === 0) return;
  // A member that was taken out stays if the cloud cannot be read, or if the others have died.
  if (run.hasFailed("read") || live.some(({ diedInRun }) => diedInRun === run.cloud.run)) return;
  // The stack may have to hold it for a generation that was built on it, even one whose own server is lost, or for a dropped reader.
  const isFree = (other: Server) =>
    run.doorsOn(other).every((door) => run.roleOf(door) !== undefined) &&
    !run.cloud.servers.some(({ exists, lost, uses }) => (exists || lost) && uses.includes(other));
  const spares = run.existing(server.role).filter((other) => !other.live && isFree(other));
  const fresh = [server, ...spares.filter((other) => other.bornInRun === run.cloud.run && !other.wasLive)];
  const doubles = fresh.filter(({ place }) => live.some((other) => other.place === place && isFree(other)));
  const mayStay = spec.keepPrevious > 0 || run.hasFailed("delete", "health");
  const extra = [...doubles, ...(mayStay ? [] : spares.filter((other) => run.lived.has(other) && !other.condemned))];
  const heals = live.some(
    (other) => fresh.some(({ place }) => place === other.place) && (other.suspect || other.failedToStart),
  );
  const room = spec.update === "deleteFirst" && !heals ? 0 : spec.batch;
  if ((doubles.includes(server) || room === 0) && extra.length > room)
    broken("one batch", `${namesOf(extra)} are extra`);
}

export function mustBeOnlyCluster(run: Run, server: Server, peers: string[]) {
  for (const other of run.cloud.servers.filter(({ role, id }) => role === server.role && !peers.includes(id))) {
    if (other.live && other.exists && !other.condemned) broken("one cluster", `${server.name} starts a second one`);
    other.abandoned = true;
  }
}

export function mustHaveLeft(run: Run, server: Server) {
  if (!server.inCluster || server.condemned || server.abandoned || server.excused) return;
  if (run.liveOf(server.role).some((other) => other !== server && other.exists && other.inCluster && !other.condemned))
    broken("leave first", server.name);
}
