// A template, unchanged, on a lab cloud, and a drill of it that the lab's own client watches.
import { readFileSync } from "node:fs";
import { cli, deployment, launch } from "./changeover.js";
import { until } from "./lab.js";
import { unchecked } from "./unchecked.js";

export const templateFile = (name, file) =>
  readFileSync(new URL(`../../examples/${name}/${file}`, import.meta.url), "utf8");

export function template(cloud, name, config = {}, env = {}) {
  const settings = Object.entries(config).map(([key, value]) => [`${name}-site:${key}`, String(value)]);
  const files = {
    ...Object.fromEntries(
      ["Pulumi.yaml", "index.ts", "site/index.html"].map((file) => [file, templateFile(name, file)]),
    ),
    "Pulumi.dev.yaml": `config: ${JSON.stringify(Object.fromEntries(settings))}\n`,
    "deploy-key": cloud.key.privateKey,
    "deploy-key.pub": cloud.key.publicKey,
  };
  return deployment(cloud, files, unchecked({ ...cloud.env, ...env }));
}

/** `urlOf` gets the drill's stack once that is deployed. `load` is what the lab's client saw until the clean-up. */
export async function drilled(cloud, app, urlOf, { args = [], prefix = [] } = {}) {
  const [program, ...rest] = [...prefix, process.execPath, cli, "drill", "--stack", "dev", "--yes", ...args];
  const running = launch(program, rest, app.folder, app.env);
  const said = (text) => () => running.seen.stdout.includes(text) || running.child.exitCode !== null;
  await until("the first deployment", said("Drill, 1 of 4"), 900_000);
  const stack = /drill-[\da-f]{6}/.exec(running.seen.stdout)?.[0];
  if (running.child.exitCode !== null) throw new Error((await running.done).text);
  const from = cloud.log.length;
  const client = cloud.load(urlOf(stack), { intervalMs: 50, durationMs: 3_600_000 });
  await until("the clean-up", said("Drill: cleaning up"), 3_000_000);
  const calls = cloud.log.slice(from);
  const load = await client.stop();
  return { ...(await running.done), stack, load, calls };
}

/** The project's stacks. The selected one has a star. */
export async function stacksOf({ folder, env }) {
  const { stdout } = await launch("pulumi", ["stack", "ls", "--json"], folder, env).done;
  return JSON.parse(stdout)
    .map(({ name, current }) => (current ? `${name}*` : name))
    .sort();
}
