// A copy of a server's disk, from which other servers can start. Unlike a real cloud's first boot, nothing here mends
// what it carries over, so a host key or a machine ID that was left in it turns up on each of them.
import { mkdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { run } from "../system.js";
import type { Input, Kind, Resource, World } from "./kind.js";

/** The folders in which a server keeps what it has written. */
const layers = ["upper", "usr-upper"];

async function copyDisk(from: string, to: string): Promise<void> {
  await mkdir(to, { recursive: true });
  await run("cp", ["-a", ...layers.map((layer) => join(from, layer)), to]);
}

/** `source` is the input that names the server. A snapshot's `folder` has its files, unless the server was bare. */
export function snapshot(source: string): Kind {
  const fixed: Input = { type: "string", required: true, replaces: true };
  return {
    type: "Snapshot",
    inputs: { name: fixed, [source]: fixed },
    outputs: [],
    async create(resource, world): Promise<void> {
      resource.id = String(resource.inputs.id ?? resource.id);
      const { machine } = world.get("Server", String(resource.inputs[source]));
      if (!machine) return;
      resource.outputs.folder = join(world.network.folder, "snapshots", resource.id);
      await copyDisk(machine.folder, String(resource.outputs.folder));
    },
    async delete({ outputs }): Promise<void> {
      if (outputs.folder) await rm(String(outputs.folder), { recursive: true });
    },
  };
}

/** The snapshot that a server's image names. An image that is a number must be one, as on DigitalOcean. */
export function snapshotFor(image: string, world: World): Resource | undefined {
  return /^\d{4,}$/.test(image) ? world.get("Snapshot", image) : world.all("Snapshot").find(({ id }) => id === image);
}

/** Gives a server that has not booted yet the snapshot's files. */
export async function restore({ outputs }: Resource, serverId: string, world: World): Promise<void> {
  const folder = join(world.network.folder, "servers", serverId);
  if (outputs.folder) await copyDisk(String(outputs.folder), folder);
  // It is a new instance, so its own user data runs.
  await rm(join(folder, "upper/var/lib/cloud"), { recursive: true, force: true });
}
