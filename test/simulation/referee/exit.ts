// What each exit code claims.

import type { Result } from "../../../src/run/events";
import { originOf, type UnitSpec, unitIn } from "../model/program";
import { type Door, namesOf, type Server, sameServers } from "../model/things";
import { serverNamed } from "./claims";
import { mustBeAtWork } from "./holders";
import { holdsData } from "./losses";
import { hasWaiting, mustWaitAsSaid } from "./promotion";
import { broken, type Run } from "./run";

export type Ended = Pick<Result, "outcome" | "exitCode" | "failures" | "status">;

export function judgeEnd(run: Run, { outcome, exitCode, failures, status }: Ended) {
  const { verb } = run.command;
  if (outcome === "interrupted") return;
  if (exitCode !== 4) mustBeAtWork(run, exitCode);
  if (exitCode === 0) {
    mustWaitAsSaid(run);
    // A discard leaves open a switch that is not its candidate's.
    const settledDoors = [...run.cloud.doors.values()].filter(
      (door) => !rolesAt(run, door).some((role) => run.memory.open.has(role)),
    );
    if (hasWaiting(status) && verb !== "destroy") return;
    if (run.command.as === "discard") for (const door of settledDoors) mustBeAsBefore(run, door, 0);
    else if (verb === "up") mustBeAsDescribed(run);
    else if (verb === "rollback") mustHaveRolledBack(run);
    else mustBeEmpty(run);
    return;
  }
  // An earlier run may have stopped the work, and only the candidate that waits can take it up.
  const isLeftStopped =
    hasWaiting(status) &&
    [...run.recovering].some(
      (role) =>
        run.specOf({ role })?.handsOver &&
        (run.specOf({ role })?.onFailure === "stop" ||
          run.liveOf(role).length === 0 ||
          run.existing(role).some(({ served, wasLive, works }) => (served || wasLive) && !works)),
    );
  // A unit that reads one which is updated in place is planned again, and may then turn out to need a name.
  const hasCause =
    run.faults.length > 0 ||
    run.hadDrift ||
    run.hasDrift() ||
    isLeftStopped ||
    failures.some(({ message }) => message.includes("holds data"));
  if (!hasCause && verb !== "rollback")
    broken("converges", `nothing failed, and the run says: ${failures[0]?.message}`);
  if (verb === "destroy") return;
  // A trial that waits keeps its share, and so does all that it is linked to.
  const onTrial = run.cloud.servers
    .filter(({ waits, served }) => waits && served)
    .flatMap(({ role }) => [...relativesOf(run, role)]);
  // A rollback leaves another unit's switch open, as it found it.
  const named = run.memory.roles.get(run.command.unit ?? "");
  const stuck = new Set(
    [...run.memory.open].filter(
      (role) => exitCode === 4 || (verb === "rollback" && role !== named && run.recovering.has(role)),
    ),
  );
  for (const door of run.cloud.doors.values())
    if (!rolesAt(run, door).some((role) => stuck.has(role) || onTrial.includes(role)))
      mustBeAsBefore(run, door, exitCode);
  if (exitCode === 4) mustBeStuck(run, stuck);
  if (verb === "up") for (const spec of run.program.units) mustNotShareFate(run, spec, status);
}

/** A refusal comes before any change. */
export function judgeRefusal(run: Run, exitCode: number, message: string) {
  if (exitCode === 1 && (run.cloud.luck.isInterrupted || (run.hasFailed("read") && run.changes === 0))) return;
  if (exitCode !== 2) broken("converges", `exit ${exitCode}: ${message}`);
  if (run.changes > 0) broken("refusal", `exit 2 after ${run.changes} changes: ${message}`);
}

/** The role that a door should follow, and those that it has. */
function rolesAt(run: Run, door: Door) {
  return [run.roleOf(door) ?? "", ...door.servers.map(({ role }) => role)];
}

/** The server that has a lost one's generation now, or else that one. */
function madeAnew(run: Run, server: Server) {
  return run.existing(server.role).find((other) => run.namesakesOf(other).includes(server)) ?? server;
}

function there(servers: Server[]) {
  return servers.filter(({ exists }) => exists);
}

function within(some: Server[], all: Server[]) {
  return some.every((server) => all.includes(server));
}

/** No run has asked the cloud about this drift, and this one was not told to. */
function isUnseen(run: Run, { readInRun }: Server | Door) {
  return readInRun === 0 && !run.command.refresh;
}

/** A member whose update in place has failed stays out of service, also one that a `destroy` had begun to retire. */
function isOut(run: Run, server: Server, serving: Server[]) {
  const isUnfinished =
    run.memory.updating.has(server) || (server.condemned && run.specOf(server)?.update === "inPlace");
  return server.member !== undefined && isUnfinished && !serving.includes(server);
}

function mustBeAsBefore(run: Run, door: Door, exitCode: number) {
  const role = run.roleOf(door);
  // Where no switch was tried, a reader that fails is as Pulumi leaves it.
  if (role === undefined || !run.switching.has(role) || door.drifted || run.isForgotten(door)) return;
  const isLeftOver = (server: Server) =>
    (run.advanced.has(role) && run.isDropped(door, server)) ||
    (server.member !== undefined &&
      server.wasLive &&
      !run.lived.has(server) &&
      !run.memory.settled.get(door)?.includes(server));
  const now = there(run.serversOn(door)).filter((server) => !isLeftOver(server));
  const live = run.liveOf(role).filter((server) => !isOut(run, server, now));
  if (
    now.length > 0 &&
    sameServers(
      now.filter((server) => !run.isDropped(door, server)),
      there(live),
    )
  )
    return;
  const before = (run.memory.settled.get(door) ?? []).filter((server) => !isOut(run, server, now));
  if (now.length > 0 && now.every((server) => door.movedByHandTo.has(server) && !server.live && server.wasLive)) return;
  if (now.length > 0 ? sameServers(now, there(live)) : run.advanced.has(role) && there(live).length === 0) return;
  const stands = !run.advanced.has(role) || before.every(({ live, condemned }) => live || condemned);
  if (stands && sameServers(now, there(before)) && (now.length > 0 || before.length === 0)) return;
  const keepsShort =
    !run.advanced.has(role) ||
    live.some((server) => run.memory.updating.has(server)) ||
    run.command.verb === "rollback";
  if (keepsShort && before.length < live.length && within(before, now) && within(now, live)) return;
  // Nothing undoes an update in place that puts a member back to work after a `destroy`.
  if (
    within(before, now) &&
    now.every((server) => server.member && server.condemned) &&
    now.length > 0 &&
    run.specOf({ role })?.update === "inPlace"
  )
    return;
  // A new reader of a first generation has nothing to go back to, nor has one whose server was lost or has retired.
  if (there(before).length === 0 && (there(live).length === 0 || now.length === 0)) return;
  if (
    before.length > 0 &&
    before.every(({ draining, condemned, live }) => draining || (condemned && !live)) &&
    there(live).length === 0
  )
    return;
  // Nor has one whose fleet deleted its last member first.
  if (live.length === 0 && run.specOf({ role })?.update === "deleteFirst") return;
  // The program dropped it for a time in a first generation's switch, which has now gone back to a plain server.
  const isOnPlain = now.length > 0 && now.every(({ number }) => number === 0);
  if (isOnPlain && live.length === 0 && before.every((server) => server.role === role && !server.wasLive)) return;
  // A rollback deletes a dropped reader that is on no live server.
  if (run.command.verb === "rollback" && run.isUndeclared(door) && now.length === 0 && !before.some(({ live }) => live))
    return;
  broken("goes back", `exit ${exitCode}, and ${door.name} has ${namesOf(now)} in place of ${namesOf(before)}`);
}

function mustBeStuck(run: Run, roles: Set<string>) {
  const [first] = run.faults;
  const lost = run.deleted.find(
    ({ server, faultsBefore }) =>
      roles.has(server.role) && server.served && !server.condemned && faultsBefore === run.faults.length && first,
  );
  if (lost) broken("stuck", `exit 4, and ${lost.server.name} was deleted after the last failure`);
  const isHindered = (role: string) => {
    const spec = run.specOf({ role });
    return spec?.onFailure === "stop" || spec?.update === "inPlace" || run.memory.reshaped.has(role);
  };
  const hindered =
    run.hasFailed(
      "switch",
      "detach",
      "read",
      "activate",
      "handOver",
      "takeOver",
      "verify",
      "health",
      "create",
      "delete",
    ) ||
    run.hasDrift() ||
    run.recovering.size > 0 ||
    ([...run.cloud.doors.values()].some((door) =>
      run.memory.settled.get(door)?.some(({ role }) => role !== run.roleOf(door)),
    ) &&
      [...run.cloud.links.values()].some(({ urn }) => urn.includes(" for "))) ||
    [...run.memory.specs.keys()].some(isHindered) ||
    [...roles].some(
      (role) => !run.liveOf(role).some(({ verified, adopted, confirmed }) => verified && (confirmed || !adopted)),
    );
  if (!hindered) broken("goes back", "exit 4, though nothing stood in the way back");
}

/** The roles that share something with this one: outputs, a key, or a door that has gone from one to the other. */
function relativesOf(run: Run, role: string) {
  const specs = [...run.memory.specs.values()];
  const groups = [
    ...specs.map((spec) => [spec.role, spec.reads ?? spec.role]),
    ["key", ...specs.filter(({ keyed }) => keyed).map((spec) => spec.role)],
    ...run.program.readers.map((spec) => [spec.door, originOf(run.program, spec)]),
    ...[...run.cloud.doors.values()].map((door) => [
      door.name,
      ...[...door.madeBy.keys()].map((server) => server.role),
    ]),
  ];
  const found = new Set([role]);
  for (const one of found)
    for (const group of groups) if (group.includes(one)) for (const other of group) found.add(other);
  return found;
}

function mustNotShareFate(run: Run, { role, name }: UnitSpec, status: Ended["status"]) {
  if (run.program.units.length === 1 || run.hasFailed("read")) return;
  const relatives = relativesOf(run, role);
  if (run.faults.some(({ owner }) => relatives.has(owner)) || run.hasDrift(relatives)) return;
  if ([...relatives].some((other) => run.recovering.has(other) || run.memory.reshaped.has(other))) return;
  const drains = run.specOf({ role })?.update === "inPlace";
  if (run.returned.has(role) && !drains) broken("separate fates", `the readers of ${role} were moved back`);
  // Pulumi ends the whole update when a call fails, and so cuts short whatever is being provisioned.
  const wasCutShort = run.hasFailed("create", "switch", "detach");
  const tainted = status.units
    .filter(({ unit }) => unit === name)
    .flatMap(({ member, generations }) =>
      generations.flatMap(({ state, number }) => (state === "tainted" && serverNamed(run, name, member, number)) || []),
    );
  const wasted = [...tainted, ...run.deleted.map(({ server }) => server).filter((server) => !server.wasLive)].find(
    (server) => server.role === role && server.bornInRun === run.cloud.run && (server.served || !wasCutShort),
  );
  if (wasted && run.specOf(wasted)?.reads === undefined) broken("separate fates", `${wasted.name} was given up`);
}

function mustBeOn(run: Run, door: Door | undefined, name: string, wanted: Server[]) {
  if (door && ((door.drifted && isUnseen(run, door)) || run.isForgotten(door) || run.isForeign(door))) return;
  const servers = door?.servers.filter((server) => wanted.includes(server) || !door.madeBy.get(server)?.leaked) ?? [];
  if (!sameServers(there(servers), there(wanted)))
    broken("done", `exit 0, and ${name} has ${namesOf(servers)} in place of ${namesOf(wanted)}`);
}

function mustBeCurrent(run: Run, server: Server, spec: UnitSpec) {
  if (server.lost && isUnseen(run, server)) return;
  const key = run.cloud.keys.get(server.key ?? "");
  const isCurrent =
    server.exists &&
    server.verified &&
    !server.unsettled &&
    !server.draining &&
    server.inCluster === spec.cluster &&
    server.release === spec.release &&
    key?.version === (spec.keyed ? run.program.key?.version : undefined) &&
    sameServers(server.uses, unitIn(run.program, spec.reads) ? run.liveOf(spec.reads ?? "") : []);
  if (!isCurrent) broken("done", `exit 0, and ${server.name} is not what the program describes`);
  const active = run.memory.active.get(server.place);
  if (spec.hooks && active && (active.server !== server || !active.passed))
    broken("activate first", `${server.name} serves, and ${active.server.name} was activated last`);
}

function mustBeAsDescribed(run: Run) {
  const { cloud, program, memory } = run;
  const plain = (role: string) => run.existing(role).filter(({ number }) => number === 0);
  const wanted = new Set(program.plain.flatMap(({ role }) => plain(role)));
  for (const spec of program.units) {
    const live = run.liveOf(spec.role);
    if (String(live.map(({ member }) => member ?? "-").sort()) !== String(spec.members ?? "-"))
      broken("done", `exit 0, and ${spec.role} has ${namesOf(live)}`);
    for (const server of live) {
      mustBeCurrent(run, server, spec);
      server.condemned = false;
      wanted.add(server);
    }
  }
  for (const spec of program.readers) {
    const role = originOf(program, spec);
    const door = cloud.doors.get(spec.door);
    mustBeOn(run, door, spec.door, unitIn(program, role) ? run.liveOf(role) : plain(role));
    if (door && !spec.each && door.settings.at(-1) !== spec.setting && !run.isForgotten(door))
      broken("done", `exit 0, and ${spec.door} lacks its setting`);
  }
  for (const door of cloud.doors.values()) {
    // A door whose association was replaced by hand is no longer the stack's.
    if (run.roleOf(door) === undefined && !door.drifted) mustBeOn(run, door, door.name, []);
  }
  // A record with a long TTL keeps a server beyond the run. caches.test.ts judges that.
  if (run.command.keepFailed || program.readers.some(({ ttl = 0 }) => ttl > 300)) return;
  const kept = cloud.servers.filter((server) => {
    const until = (server.supersededAt ?? -Infinity) + (unitIn(program, server.role)?.keepPrevious ?? 0);
    const isThere = (server.exists && !server.leaked) || (server.lost && isUnseen(run, server));
    return isThere && until > memory.now && !server.draining && !server.rolledBack;
  });
  for (const server of run.existing()) {
    const isData = server.abandoned || holdsData(run, server);
    if (
      isData &&
      server.bornInRun < cloud.run &&
      !run.command.deleteData &&
      (server.served || server.confirmed || server.verified)
    )
      wanted.add(server);
  }
  // Each place keeps one, beside any that a server which stays was built on. A unit comes after those that it reads.
  const addUsed = () => {
    for (const server of wanted) for (const used of server.uses) wanted.add(madeAnew(run, used));
  };
  addUsed();
  for (const { role } of program.units.toReversed()) {
    const free = kept.filter((each) => each.role === role && !wanted.has(each));
    for (const server of new Map(free.map((each) => [each.lost ? each.id : each.place, each])).values())
      wanted.add(server);
    addUsed();
  }
  const extra = run.existing().filter((server) => !wanted.has(server));
  if (extra.length > 0) broken("done", `exit 0, and ${namesOf(extra)} left over`);
  const keys = [...cloud.keys.values()].filter(({ leaked }) => !leaked);
  // Pulumi deletes the old copies of a resource all at once, so one that is in use keeps the others.
  const inUse = new Set(
    [...wanted, ...cloud.servers.filter((each) => each.lost && isUnseen(run, each))].map(({ key }) => key),
  );
  if (keys.length > 1 && !keys.slice(0, -1).some(({ id }) => inUse.has(id)))
    broken("done", "exit 0, and an old key is left over");
}

function mustHaveRolledBack(run: Run) {
  const role = run.memory.roles.get(run.command.unit ?? "") ?? "";
  const live = run.liveOf(role);
  for (const door of run.cloud.doors.values()) {
    const before = run.memory.settled.get(door) ?? [];
    // It leaves alone another member's or unit's open switch, and a dropped reader that is not on what it leaves.
    if (door.servers.some((other) => !live.includes(other) && run.memory.open.has(other.role))) continue;
    const isDropped = run.program.readers.every((spec) => spec.door !== door.name);
    if (isDropped && !door.servers.some((other) => run.lived.has(other) && !other.live)) continue;
    // A reader that an earlier run had only begun to create stays short of some members.
    if (run.roleOf(door) === role && !run.isUndeclared(door) && before.length >= live.length)
      mustBeOn(
        run,
        door,
        door.name,
        live.filter((server) => !isOut(run, server, door.servers)),
      );
  }
  for (const server of run.lived) if (server.role === role && !server.live) server.rolledBack = true;
}

function mustBeEmpty(run: Run) {
  const left = run.existing();
  if (left.length > 0) broken("done", `exit 0, and ${namesOf(left)} left over`);
  for (const door of run.cloud.doors.values()) if (!door.drifted) mustBeOn(run, door, door.name, []);
  run.memory.active.clear();
}
