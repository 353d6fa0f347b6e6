import { existsSync, readFileSync, statSync } from "node:fs";
import * as path from "node:path";
import { parse } from "yaml";
import { ChangeoverError, messageOf } from "../core/errors";

/** What Pulumi.yaml says. */
export interface Project {
  name: string;
  /** The folder that holds Pulumi.yaml. */
  root: string;
  /** The folder that the program runs in, and its entry within that. */
  programFolder: string;
  entry: string;
  typescript: boolean;
  tsconfig: string | undefined;
  nodeArgs: string[];
  backendUrl: string | undefined;
  configFolder: string;
}

export function readYaml(file: string): Record<string, unknown> {
  try {
    return Object(parse(readFileSync(file, "utf8").replace(/^\uFEFF/, ""), { schema: "failsafe" }) ?? {});
  } catch (error) {
    throw new ChangeoverError(`${file} cannot be read: ${messageOf(error).split("\n")[0]}`, {
      fix: "Correct the file.",
    });
  }
}

export function projectFileIn(folder: string): string | undefined {
  return ["Pulumi.yaml", "Pulumi.yml", "Pulumi.json"].map((name) => path.join(folder, name)).find(existsSync);
}

function text(value: unknown): string | undefined {
  return typeof value === "string" && value !== "" ? value : undefined;
}

/** Looks in `folder` and its parents, as Pulumi does. */
export function findProject(folder: string): Project {
  let root = path.resolve(folder);
  if (!existsSync(root)) throw new ChangeoverError(`The folder ${root} does not exist.`, { fix: "Check --cwd." });
  while (!projectFileIn(root) && path.dirname(root) !== root) root = path.dirname(root);
  const file = projectFileIn(root);
  if (!file) {
    throw new ChangeoverError(`There is no Pulumi.yaml in ${path.resolve(folder)} or above it.`, {
      fix: "Go to your Pulumi project, or start one with `changeover init`.",
    });
  }
  const settings = readYaml(file);
  const runtime = typeof settings.runtime === "string" ? { name: settings.runtime } : Object(settings.runtime);
  const name = text(settings.name);
  if (!name) throw new ChangeoverError(`${file} has no name.`, { fix: "Add a line such as `name: my-project`." });
  if (runtime.name !== "nodejs") {
    throw new ChangeoverError(`The runtime in ${file} is ${JSON.stringify(runtime.name)}.`, {
      fix: "changeover runs TypeScript and JavaScript programs: `runtime: nodejs`.",
    });
  }
  const main = path.resolve(root, text(settings.main) ?? ".");
  if (!existsSync(main))
    throw new ChangeoverError(`The main of ${file}, ${main}, does not exist.`, {
      fix: "Correct `main:`, or build the program first.",
    });
  const isFolder = statSync(main).isDirectory();
  const options = Object(runtime.options);
  const words = text(options.nodeargs)?.match(/(?:"[^"]*"|'[^']*'|\S)+/g) ?? [];
  return {
    name,
    root,
    programFolder: isFolder ? main : path.dirname(main),
    entry: isFolder ? "." : path.basename(main),
    typescript: !/^false$/i.test(String(options.typescript)),
    tsconfig: text(options.tsconfig),
    nodeArgs: words.map((word) => word.replace(/"([^"]*)"|'([^']*)'/g, "$1$2")),
    backendUrl: text(Object(settings.backend).url),
    configFolder: path.resolve(root, text(settings.stackConfigDir) ?? "."),
  };
}
