// What a run says while it runs, and what `status` says after it, held against the cloud.
import type { EventBody, Status } from "../../../src/run/events";
import { namesOf, type Server } from "../model/things";
import { broken, type Run } from "./run";

export function serverNamed(run: Run, unit: string, member: string | undefined, number: number) {
  const role = run.memory.roles.get(unit);
  const inPlace = run.cloud.servers.filter((server) => server.role === role && server.member === member);
  const found = inPlace.findLast(
    (server) => server.number === number && !server.leaked && (server.exists || server.lost),
  );
  // An adoption takes no call to the cloud, so a plain server has no number until a step names one.
  return (
    found ??
    (number === 1 && run.specOf({ role: role ?? "" })?.adopt
      ? inPlace.find((one) => one.number === 0 && one.exists)
      : undefined)
  );
}

function serverCalled(run: Run, subject: string) {
  const [, unit = "", member, number] = /^(.*?)(?:\[(.*)\])? (\d+)$/.exec(subject) ?? [];
  return serverNamed(run, unit, member, Number(number));
}

function setLive(run: Run, server: Server, live: boolean) {
  if (server.live === live) return;
  run.advanced.add(server.role);
  server.live = live;
  server.supersededAt = live ? undefined : run.memory.now;
  if (!live) return;
  server.wasLive = true;
  run.lived.add(server);
}

function saidLive(run: Run, subject: string) {
  const server = serverCalled(run, subject);
  if (!server?.exists) broken("live", `${subject} is called live, and the cloud does not have it`);
  if (!server.verified || server.unsettled) broken("live", `${server.name} is called live, and is not verified`);
  // One that is made anew for a live generation is that generation still, and going back only verifies it.
  const wasLive = server.wasLive || (run.faults.length > 0 && run.namesakesOf(server).some((other) => other.wasLive));
  if (!server.confirmed && !wasLive && !server.adopted) broken("live", `${server.name} was never confirmed`);
  for (const door of run.cloud.doors.values()) {
    if (run.roleOf(door) !== server.role || run.isForgotten(door) || (door.drifted && server.live)) continue;
    if (run.isForeign(door) || run.isUndeclared(door)) continue;
    // Going back does not take a reader from another unit's open switch.
    const isTaken = door.servers.some(({ role }) => role !== server.role && run.recovering.has(role));
    if (isTaken && (server.live || run.command.verb !== "up")) continue;
    const here = door.servers.filter(
      (other) =>
        other.place === server.place &&
        (other === server || !(door.madeBy.get(other)?.leaked || run.isDropped(door, other))),
    );
    // A reader that this run was to add, or to bring from elsewhere, is as it was if the run went back.
    const hadPlace = run.memory.settled.get(door)?.some(({ place }) => place === server.place);
    const isNew =
      (wasLive || server.adopted) &&
      here.length === 0 &&
      !(server.live ? run.memory.settled.get(door)?.includes(server) : hadPlace);
    const isOnlyLeak = here.length === 0 && door.holder?.leaked;
    if (!isNew && !isOnlyLeak && (here.length !== 1 || here[0] !== server))
      broken("live", `${server.name} is called live, and ${door.name} has ${namesOf(door.servers)}`);
  }
  for (const other of run.liveOf(server.role)) if (other.place === server.place) setLive(run, other, other === server);
  setLive(run, server, true);
  // It had begun to retire, and is back at work.
  if (server.condemned) Object.assign(server, { draining: false, drained: false });
}

export function hear(run: Run, event: EventBody) {
  if (event.type === "plan") {
    run.plans.push(event.plan);
    if (run.command.verb === "up")
      for (const { door, setting } of run.program.readers) run.memory.approved.add(`${door} ${setting}`);
    for (const server of run.cloud.servers) {
      const isRemoved = run.command.verb === "up" && server.number > 0 && !run.isDeclared(server.role);
      if (isRemoved || run.command.verb === "destroy") server.condemned = true;
    }
    for (const server of run.skipped) server.excused = true;
  }
  if (event.type === "warning") run.warnings.push(event.text);
  if (event.type !== "generation") return;
  if (event.state === "live") return saidLive(run, event.subject);
  const server =
    event.state === "retiring" || event.state === "switching" ? serverCalled(run, event.subject) : undefined;
  if (server && event.state === "retiring") setLive(run, server, false);
  else if (server) run.switching.add(server.role);
}

/** Takes in what `status` says of the stack after a run, whether or not that was killed. */
export function takeStock(run: Run, status: Status) {
  const { cloud, memory } = run;
  const live = new Set<Server>();
  memory.open = new Set();
  memory.updating.clear();
  for (const { unit, member, switching, generations } of status.units) {
    if (switching) memory.open.add(memory.roles.get(unit) ?? unit);
    for (const { number, state, waiting } of generations) {
      const server = serverNamed(run, unit, member, number);
      if (server && (state === "live" || state === "updating")) live.add(server);
      if (server) server.waits = waiting !== undefined;
      if (server && state === "updating") memory.updating.add(server);
      if (server?.number === 0) Object.assign(server, { number, adopted: true });
      if (server?.lost && server.readInRun > 0 && state === "kept") broken("lost", `${server.name} is said to be kept`);
    }
  }
  for (const server of cloud.servers) setLive(run, server, live.has(server));
}

/** A kill can fall between any call and its record. What it leaves of a create is a leak, if `status` names it. */
export function afterKill({ cloud, memory }: Run, { leaks }: Status) {
  const made = [...cloud.servers, ...cloud.keys.values(), ...cloud.links.values()];
  const counts = new Map<string, number>();
  for (const { urn } of leaks) counts.set(urn, (counts.get(urn) ?? 0) + 1);
  for (const [urn, count] of counts) {
    const thing = made.findLast((other) => other.urn === urn && other.bornInRun === cloud.run);
    if (thing && count > (memory.leaks.get(urn) ?? 0)) thing.leaked = true;
  }
  memory.leaks = counts;
  for (const thing of [...cloud.servers, ...cloud.doors.values()])
    if (thing.readInRun === cloud.run) thing.readInRun = 0;
  for (const door of cloud.doors.values()) if (door.changedInRun === cloud.run) door.cutShortInRun = cloud.run;
}

export function noteSettled(run: Run) {
  const { open, settled } = run.memory;
  for (const door of run.cloud.doors.values()) {
    const hasArrived = door.servers.length > 0 && door.servers.every(({ live }) => live);
    const roles = [
      run.roleOf(door),
      ...door.servers.map(({ role }) => role),
      hasArrived ? undefined : settled.get(door)?.[0]?.role,
    ];
    const servers = run.serversOn(door);
    const stayed = settled.get(door)?.filter((server) => servers.includes(server)) ?? [];
    if (run.command.verb === "destroy" && run.changes > 0) settled.set(door, stayed.length > 0 ? stayed : servers);
    else if (!roles.some((role) => open.has(role ?? "")) || (run.roleOf(door) === undefined && run.changes > 0))
      settled.set(door, servers);
  }
}
