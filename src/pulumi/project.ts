import { existsSync, statSync } from "node:fs";
import * as path from "node:path";
import { split } from "shlex";
import { ChangeoverError, messageOf } from "../core/errors";
import { readYaml } from "./settings-file";

export { readYaml };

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
  /** Where the stacks' settings are, and how their names end. */
  configFolder: string;
  configExtension: string;
}

export function projectFileIn(folder: string): string | undefined {
  return ["Pulumi.json", "Pulumi.yaml", "Pulumi.yml"]
    .map((name) => path.join(folder, name))
    .find((file) => existsSync(file) && !statSync(file).isDirectory());
}

function text(value: unknown): string | undefined {
  return typeof value === "string" && value !== "" ? value : undefined;
}

/** The options that Pulumi's language host hands on to Node and to the SDK's runner. */
function runtimeOptions(
  { typescript = true, tsconfig, nodeargs }: Record<string, unknown>,
  file: string,
): Pick<Project, "typescript" | "tsconfig" | "nodeArgs"> {
  if (typeof typescript !== "boolean") {
    throw new ChangeoverError(`The runtime option typescript in ${file} is ${JSON.stringify(typescript)}.`, {
      fix: "Write true or false, without quotes.",
    });
  }
  try {
    if (typeof (nodeargs ?? "") !== "string") throw new Error("it is not text");
    return { typescript, tsconfig: text(tsconfig), nodeArgs: split(text(nodeargs) ?? "") };
  } catch (error) {
    throw new ChangeoverError(`The runtime option nodeargs in ${file} cannot be read: ${messageOf(error)}.`, {
      fix: "Write Node's arguments on one line, quoted as for a shell.",
    });
  }
}

/** Looks in `folder` and its parents, as Pulumi does. */
export function findProject(folder: string): Project {
  let root = path.resolve(folder);
  if (!existsSync(root))
    throw new ChangeoverError(`The folder ${root} does not exist.`, { code: "not-found", fix: "Check --cwd." });
  while (!projectFileIn(root) && path.dirname(root) !== root) root = path.dirname(root);
  const file = projectFileIn(root);
  if (!file) {
    throw new ChangeoverError(`There is no Pulumi.yaml in ${path.resolve(folder)} or above it.`, {
      code: "not-found",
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
  return {
    name,
    root,
    programFolder: isFolder ? main : path.dirname(main),
    entry: isFolder ? "." : path.basename(main),
    ...runtimeOptions(Object(runtime.options), file),
    backendUrl: text(Object(settings.backend).url),
    configFolder: path.resolve(root, text(settings.stackConfigDir) ?? text(settings.config) ?? "."),
    configExtension: path.extname(file),
  };
}
