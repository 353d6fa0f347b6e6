import { cli, launch } from "./changeover.js";

/** Starts a command as if on another machine: it has another host name. */
export function startElsewhere(app, ...args: string[]) {
  const renamed = 'echo elsewhere >/proc/sys/kernel/hostname && exec "$@"';
  const command = ["--uts", "sh", "-c", renamed, "sh", process.execPath, cli, ...args, "--stack", "dev"];
  return launch("unshare", command, app.folder, app.env);
}
