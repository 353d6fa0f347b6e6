import { readdirSync, readFileSync } from "node:fs";

/** The IDs of a process and all its descendants. */
export function treeOf(pid: number): number[] {
  const processes = readdirSync("/proc")
    .filter((name) => /^\d+$/.test(name))
    .flatMap((name) => {
      try {
        const [, parent] = readFileSync(`/proc/${name}/stat`, "utf8")
          .replace(/^.*\) /s, "")
          .split(" ");
        return [{ id: Number(name), parent: Number(parent) }];
      } catch {
        return [];
      }
    });
  const tree = [pid];
  for (const member of tree) tree.push(...processes.filter(({ parent }) => parent === member).map(({ id }) => id));
  return tree;
}

function signal(pids: number[], name: NodeJS.Signals): void {
  for (const pid of pids) {
    try {
      process.kill(pid, name);
    } catch {
      // It has ended already.
    }
  }
}

/** `kill -9` of the whole tree at one instant: all of it is frozen first, so that no part sees another die. */
export function killTree(root: number): void {
  const frozen: number[] = [];
  for (let tree = treeOf(root); tree.some((pid) => !frozen.includes(pid)); tree = treeOf(root)) {
    signal(tree, "SIGSTOP");
    frozen.push(...tree);
  }
  signal(frozen, "SIGKILL");
}
