import { type ChildProcess, spawn } from "node:child_process";
import type { Socket } from "node:net";

/** A small shell that cleans up when its input closes, as it does when this process dies in any way. */
export interface Watchdog {
  /** Cleans up now. */
  trigger(): Promise<void>;
  dismiss(): void;
}

export function watchdog(cleanUp: string, ...args: string[]): Watchdog {
  const shell = spawn("/bin/sh", ["-c", `read -r dismissed && exit\n${cleanUp}`, "changeover-watchdog", ...args], {
    detached: true,
    stdio: ["pipe", "ignore", "ignore"],
    env: { PATH: `${process.env.PATH}:/usr/bin:/bin` },
  });
  const ended = new Promise<void>((resolve) => shell.once("exit", () => resolve()).once("error", () => resolve()));
  shell.stdin.on("error", () => {});
  unreference(shell);
  return {
    trigger(): Promise<void> {
      shell.ref();
      shell.stdin.destroy();
      return ended;
    },
    dismiss: () => void shell.stdin.end("\n"),
  };
}

/** Lets Node go idle while `child` runs. */
export function unreference(child: ChildProcess): void {
  child.unref();
  for (const stream of child.stdio) (stream as Socket | null)?.unref();
}
