// A run changes only what its plan listed, or undoes that.
import type { UnitChange } from "../../../src/run/events";
import { originOf } from "../model/program";
import type { Door, Server } from "../model/things";
import { broken, type Run } from "./run";

function changesTo(run: Run, role: string): UnitChange[] {
  return run.plans.flatMap(({ units }) =>
    units.filter(({ unit, action }) => action !== "same" && run.memory.roles.get(unit) === role),
  );
}

function isListed(run: Run, urn: string) {
  return run.plans.some(({ resources }) => resources.some((change) => change.urn === urn));
}

/** A unit is built again at each move of one that it reads, if that gets new servers. */
export function followsNewServers(run: Run, role: string): boolean {
  const { reads, update } = run.specOf({ role }) ?? {};
  if (reads === undefined) return false;
  // So is a balancer or a lost server that is to be replaced, at each drain of the fleet that it reads.
  const isLost = run.cloud.servers.some((server) => server.role === role && server.lost);
  const cannotWait =
    (update === "inPlace" || isLost) &&
    changesTo(run, role).some(({ action }) => action === "replace" || (isLost && action === "create"));
  return (
    changesTo(run, reads).some(({ action }) => (cannotWait || action !== "update") && action !== "rename") ||
    followsNewServers(run, reads)
  );
}

export function mustListPlain(run: Run, urn: string) {
  if (!isListed(run, urn)) broken("plan", `${urn.split("::").slice(2).join(" ")} changes, and was not listed`);
}

export function mustListBuild(run: Run, server: Server) {
  if (server.number === 0) return mustListPlain(run, server.urn);
  // A run that finishes or undoes an earlier switch repeats the updates in place that went with it.
  if (server.provisioned && run.recovering.size > 0) return;
  const listed = changesTo(run, server.role).some(
    ({ member, action }) => member === server.member && action !== "remove",
  );
  if (!listed) broken("plan", `${server.name} is built or changed, and was not listed`);
}

export function mustListDelete(run: Run, server: Server) {
  if (server.number === 0) return mustListPlain(run, server.urn);
  if (server.bornInRun === run.cloud.run) return;
  const isIt = ({ generation }: { generation: string }) => {
    const tail = `${server.member === undefined ? "" : `[${server.member}]`} ${server.number}`;
    return generation.endsWith(tail) && run.memory.roles.get(generation.slice(0, -tail.length)) === server.role;
  };
  const listed =
    run.plans.some(({ cleanup }) => cleanup.some(isIt)) ||
    changesTo(run, server.role).some(
      ({ member, from, to }) => member === server.member && (from === server.number || to === server.number),
    );
  if (!listed) broken("plan", `${server.name} is deleted, and was not listed`);
}

export function mustListReader(run: Run, door: Door, urn: string, servers: Server[]) {
  // What a look in mid-run finds out of place is put back where the program has it.
  if (isListed(run, urn) || door.drifted) return;
  const roles = [...servers, ...door.servers].map(({ role }) => role);
  // A preview cannot see into an `apply` on outputs that it does not know.
  const isUnknown =
    roles.some((role) => changesTo(run, role).length > 0) ||
    servers.some(({ bornInRun }) => bornInRun === run.cloud.run);
  const isHidden = urn.includes(" for ") && isUnknown;
  const spec = run.program.readers.find((each) => each.door === door.name);
  if (spec) roles.push(originOf(run.program, spec));
  if (
    !isHidden &&
    ![...roles, ...[...door.madeBy.keys()].map(({ role }) => role), run.roleOf(door) ?? ""].some((role) =>
      run.recovering.has(role),
    )
  )
    broken("plan", `${door.name} changes, and was not listed`);
}

/** An address or a record is never replaced, so one that serves is deleted only if the program no longer declares it. */
export function mustBeDropped(run: Run, door: Door, urn: string) {
  if (run.command.verb !== "up" || (door.kind !== "Address" && door.kind !== "Record")) return;
  const spec = run.program.readers.find((each) => each.door === door.name && !each.each);
  const serves = door.servers.some(
    (server) =>
      server.live &&
      server.exists &&
      server.role === run.roleOf(door) &&
      door.madeBy.get(server)?.urn === urn &&
      run.memory.settled.get(door)?.includes(server),
  );
  if (spec && serves && [spec.name, spec.alias].includes(urn.split("::").at(-1)))
    broken("plan", `${door.name} changes: it is deleted, though the program declares it`);
}
