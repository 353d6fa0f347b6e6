// The first and the last step of a base image. Neither counts in its fingerprint, so an upgrade rebuilds no image.
import { type Action, define } from "../steps/action";
import type { Connection } from "./ssh";

/** The temporary server that an image is taken from. */
export interface Builder {
  id: string;
  address: string;
}

/** The keys that the cloud let in at the first boot. It is on disk, since a step may reboot the server. */
const firstKeys = "/var/lib/changeover-first-keys";

const keyFiles = `/root/.ssh/authorized_keys "$(getent passwd "\${SUDO_USER:-root}" | cut -d: -f6)/.ssh/authorized_keys"`;

const noteKeys = `if ! command -v cloud-init >/dev/null; then
  echo "This image has no cloud-init, so servers from a snapshot of it would get no host keys. Start from one that has." >&2
  exit 1
fi
for file in ${keyFiles}; do [ ! -e "$file" ] || sed '/^$/d' "$file"; done >${firstKeys}`;

// cloud-init makes host keys for each instance that it has not seen, and systemd fills an empty machine-id, from D-Bus's
// copy if there is one. The snapshot is of a running server, so the disk is left at rest, with no upgrade half done.
const removeIdentity = `systemctl stop apt-daily.timer apt-daily-upgrade.timer 2>/dev/null || true
while systemctl is-active apt-daily-upgrade.service 2>/dev/null | grep -q ^activating; do sleep 2; done
rm -rf /var/lib/cloud/instance /var/lib/cloud/instances/* /var/log/cloud-init*.log
rm -f /var/lib/systemd/random-seed /var/lib/systemd/credential.secret /var/lib/dhcp/*.leases
: >/etc/machine-id
[ ! -e /var/lib/dbus/machine-id ] || ln -sf /etc/machine-id /var/lib/dbus/machine-id
for file in ${keyFiles}; do
  [ -e "$file" ] || continue
  others=$(grep -vxF -f ${firstKeys} "$file") || [ $? = 1 ]
  if [ -n "$others" ]; then printf '%s\\n' "$others"; fi >"$file"
done
rm -f ${firstKeys} /etc/ssh/ssh_host_*
sync`;

/** A sandbox runs the actions that are functions, so these two give their results there, and only their scripts are mocked. */
const asFunction = "changeover:function:";

/** Unlike `ssh.run`, it leaves the check of its arguments to the run, since a sandbox's logins need not be real. */
function asRoot(connection: Connection, script: string): Action {
  return { kind: "changeover:ssh.run", args: { connection, script, options: { sudo: true } } };
}

/** Waits for the server. Its result is stored, and stands for the server once that is gone. */
export const beginImage = define<{ connection: Connection; id: string }, Builder>(`${asFunction}image.begin`, {
  fingerprint: () => ({}),
  async run({ connection, id }, context) {
    await context.run(asRoot(connection, noteKeys));
    return { id, address: connection.host };
  },
});

/** Removes what each server must have its own of. Nobody can log in afterwards. Its result is the server's ID. */
export const finishImage = define<{ connection: Connection; id: string }, string>(`${asFunction}image.finish`, {
  fingerprint: () => ({}),
  async run({ connection, id }, context) {
    await context.run(asRoot(connection, removeIdentity));
    return id;
  },
});
