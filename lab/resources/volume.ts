import { mkdir, rename, rm, symlink } from "node:fs/promises";
import { join } from "node:path";
import type { Kind, Resource, World } from "./kind.js";

/** A volume is a folder that moves: into the folder that its server sees as /mnt, and back out. */
function folderOf(volume: Resource, world: World): string {
  const machine = volume.holder?.machine;
  return machine ? join(machine.folder, String(volume.outputs.path)) : join(world.network.folder, "volumes", volume.id);
}

/** The link that its server sees in /dev/disk/by-id, under the name that DigitalOcean gives. */
function deviceOf({ holder, name }: Resource): string | undefined {
  return holder?.machine && join(holder.machine.folder, "disks", `scsi-0DO_Volume_${name}`);
}

// Ends each mount of the folder, as the loss of a disk does, and prints those and the files that are open in it.
const pullOut = `folder=$(cat)
find /proc/[0-9]*/{fd,cwd} -maxdepth 1 \\( -lname "$folder" -o -lname "$folder/*" \\) 2>/dev/null || :
while read -r _ _ _ root point _; do
  if [[ $root == */servers/*"$folder" || $root == */servers/*"$folder"/* ]]; then echo "$point"; umount --lazy "$point"; fi
done <<<"$(</proc/self/mountinfo)"`;

async function hand(volume: Resource, holder: Resource | undefined, world: World): Promise<void> {
  const former = volume.holder;
  if (former && former === holder) return;
  const path = String(volume.outputs.path);
  if (former?.machine?.running && (await former.machine.exec(pullOut, path)).stdout)
    world.pulled(`${volume.name} from ${former.name}`);
  const lost = deviceOf(volume);
  if (lost) await rm(lost, { force: true });
  await rename(folderOf(volume, world), folderOf({ ...volume, holder }, world));
  volume.holder = holder;
  const device = deviceOf(volume);
  if (device) await symlink(path, device);
}

export function refuseIfTaken({ name, holder }: Resource, server?: Resource): void {
  if (holder && holder !== server) throw new Error(`volume "${name}" is attached to server "${holder.name}"`);
}

export async function attach(volume: Resource, server: Resource, world: World): Promise<void> {
  refuseIfTaken(volume, server);
  await hand(volume, server, world);
}

export function detach(volume: Resource, world: World): Promise<void> {
  return hand(volume, undefined, world);
}

/** `mountName` gives the volume's folder under /mnt. */
export function volume(inputs: Kind["inputs"], mountName: (name: string) => string): Kind {
  const handTo = async (resource: Resource, serverId: unknown, world: World): Promise<void> =>
    hand(resource, serverId === undefined ? undefined : world.get("Server", String(serverId)), world);
  return {
    type: "Volume",
    inputs: { name: { type: "string", replaces: true }, ...inputs },
    outputs: ["path"],
    autoName: true,
    uniqueName: ({ name }) => String(name),
    async create(resource, world): Promise<void> {
      if (!/^[a-z0-9][\w-]*$/i.test(resource.name)) throw new Error(`"${resource.name}" is not a valid volume name`);
      resource.outputs.path = `/mnt/${mountName(resource.name)}`;
      await mkdir(folderOf(resource, world), { recursive: true, mode: 0o755 });
      await handTo(resource, resource.inputs.serverId, world);
    },
    async update(resource, { serverId }, world): Promise<void> {
      if (serverId !== resource.inputs.serverId) await handTo(resource, serverId, world);
    },
    async delete(resource, world): Promise<void> {
      if (resource.inputs.serverId === undefined) refuseIfTaken(resource);
      await rm(folderOf(resource, world), { recursive: true });
    },
  };
}

/** An attachment whose server is named by the input `key`. */
export function volumeAttachment(key: string, type: "string" | "number"): Kind {
  return {
    type: "VolumeAttachment",
    inputs: {
      volumeId: { type: "string", required: true, replaces: true },
      [key]: { type, required: true, replaces: true },
    },
    outputs: [],
    exists: ({ inputs }, resources) => resources.get(String(inputs.volumeId))?.holder?.id === String(inputs[key]),
    create: ({ inputs }, world) =>
      attach(world.get("Volume", String(inputs.volumeId)), world.get("Server", String(inputs[key])), world),
    async delete({ inputs }, world): Promise<void> {
      const held = world.all("Volume").find(({ id }) => id === inputs.volumeId);
      if (held?.holder?.id === String(inputs[key])) await detach(held, world);
    },
  };
}
