// What people and the cloud itself do between two runs.
import type { Cloud } from "./cloud";
import type { Drift } from "./history";
import type { Server } from "./things";

export function setDead(cloud: Cloud, server: Server, dead: boolean) {
  server.dead = dead;
  server.suspect = true;
  cloud.note(`# ${server.name} ${dead ? "dies" : "comes back"}`);
}

export function lose(cloud: Cloud, server: Server, heir?: Drift["heir"]) {
  cloud.note(`# ${server.name} is deleted by hand${heir ? `, and a ${heir} gets its address` : ""}`);
  cloud.readdress(server, heir);
  Object.assign(server, { exists: false, lost: true });
  for (const door of cloud.doors.values()) {
    if (door.kind === "Record" || !door.servers.includes(server)) continue;
    door.servers = door.servers.filter((other) => other !== server);
    Object.assign(door, { drifted: true, readInRun: 0 });
    if (door.kind === "Association" || door.kind === "Volume") door.holder = undefined;
  }
}

export function move(cloud: Cloud, name: string, server: Server) {
  const door = cloud.doors.get(name);
  if (!door) throw new Error(`There is no ${name}.`);
  cloud.note(`# ${name} is moved to ${server.name} by hand`);
  door.servers = [...door.servers.filter(({ place }) => place !== server.place), server];
  Object.assign(door, { drifted: true, readInRun: 0 });
  door.movedByHandTo.add(server);
  door.madeBy.delete(server);
  if (door.kind === "Association") door.holder = undefined;
}

/** In the middle of a run. */
export function strikeDown(cloud: Cloud, pick: number) {
  const working = cloud.servers.filter(({ healthy, leaked, number }) => healthy && !leaked && number > 0).reverse();
  const server = working[pick % working.length];
  if (!server) return;
  setDead(cloud, server, true);
  server.diedInRun = cloud.run;
}

/** `minimumOf` gives a role's `minHealthy`. A fleet that falls below it for good needs a person, so none is made to. */
export function applyDrift(cloud: Cloud, { kind, pick, heir }: Drift, minimumOf: (role: string) => number | undefined) {
  const servers = cloud.servers.filter(({ exists, leaked, number }) => exists && !leaked && number > 0);
  const server = servers[pick % servers.length];
  if (!server) return;
  const minimum = minimumOf(server.role);
  if (kind === "die") setDead(cloud, server, !server.dead);
  if (kind === "lose") {
    const others = servers.filter((other) => other.role === server.role && other !== server && other.live);
    const spared = others.filter(({ unsettled, draining }) => !unsettled && !draining).length;
    if (minimum === undefined) lose(cloud, server, heir);
    else if (spared >= minimum) lose(cloud, server);
  }
  if (kind === "readdress") {
    cloud.note(`# ${server.name} gets another address${heir ? `, and a ${heir} its old one` : ""}`);
    cloud.readdress(server, heir);
  }
  if (kind === "move") {
    const moves = [...cloud.doors.values()]
      .filter((door) => ["Address", "Elastic", "Association"].includes(door.kind) && !door.holder?.leaked)
      .flatMap((door) =>
        servers
          .filter((other) => other.served && !other.draining && !door.servers.includes(other))
          .filter((other) => door.servers.some(({ place }) => place === other.place))
          .map((other) => ({ door, other })),
      );
    const chosen = moves[pick % moves.length];
    if (chosen) move(cloud, chosen.door.name, chosen.other);
  }
}
