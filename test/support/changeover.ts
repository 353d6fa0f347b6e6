import { spawn } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { killTree, treeOf } from "../../lab/client/processes.js";

export const cli = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));

export { treeOf };

/** Starts a program and collects what it prints. */
export function launch(command: string, args: string[], cwd: string, env) {
  const child = spawn(command, args, { cwd, env, stdio: ["ignore", "pipe", "pipe"] });
  const seen = { stdout: "", stderr: "", text: "" };
  for (const name of ["stdout", "stderr"] as const) {
    child[name].setEncoding("utf8").on("data", (chunk) => {
      seen[name] += chunk;
      seen.text += chunk;
    });
  }
  const done = once(child, "close").then(([code]) => {
    if (process.env.SHOW_OUTPUT)
      console.log(`$ ${args.filter((arg) => arg !== cli).join(" ")}\n${seen.text}exit ${code}`);
    return { code, ...seen };
  });
  const kill = async () => {
    killTree(child.pid);
    await done;
  };
  return { child, seen, done, kill };
}

/** A project on a lab cloud, and the commands that its user types. With SHOW_OUTPUT=1, their output is shown. */
export function deployment(cloud, files: Record<string, string>, env = cloud.env) {
  const project = cloud.project(files);
  const start = (...args: string[]) => launch(process.execPath, [cli, ...args, "--stack", "dev"], project.folder, env);
  const run = (...args: string[]) => start(...args).done;
  const json = async (...args: string[]) => {
    const ended = await run(...args, "--json");
    const events = ended.stdout
      .split("\n")
      .filter(Boolean)
      .map((line) => JSON.parse(line));
    return { ...ended, events, last: events.at(-1) };
  };
  return {
    folder: project.folder,
    env,
    write: (more: Record<string, string>) => project.write(more),
    start,
    run,
    json,
    /** Runs `up --yes`, and throws with its output unless it exits with `code`. `calls` is what the cloud saw meanwhile. */
    async up(code = 0, ...args: string[]) {
      const from = cloud.log.length;
      const ended = await run("up", "--yes", ...args);
      if (ended.code !== code) throw new Error(`up exited ${ended.code}, not ${code}:\n${ended.text}`);
      return { ...ended, calls: cloud.transcript(from) };
    },
    /** Each generation's state, as in { "web 1": "live" }. */
    async states() {
      const { units } = (await json("status")).last.status;
      return Object.fromEntries(
        units.flatMap(({ unit, member, generations }) =>
          generations.map(({ number, state }) => [
            `${unit}${member === undefined ? "" : `[${member}]`} ${number}`,
            state,
          ]),
        ),
      );
    },
    pulumi: (...args: string[]) =>
      launch("pulumi", [...args, "--stack", "dev", "--non-interactive"], project.folder, env).done,
  };
}
