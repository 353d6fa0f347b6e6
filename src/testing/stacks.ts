// The stacks in a sandbox's backend.
import { mkdirSync, writeFileSync } from "node:fs";
import * as path from "node:path";
import type { Json } from "../core/data";
import { rootType, urnOf } from "../core/stack/urn";
import { pulumi, type Workspace } from "../pulumi/cli";

/** Makes a stack from a folder of its own, so that the user's project gains no file. */
export async function createStack(workspace: Workspace, project: string, stack: string): Promise<void> {
  mkdirSync(workspace.cwd, { recursive: true });
  writeFileSync(path.join(workspace.cwd, "Pulumi.yaml"), JSON.stringify({ name: project, runtime: "nodejs" }));
  await pulumi(workspace, ["stack", "init", "--stack", stack, "--no-select"]);
}

/** Makes a stack that has only these outputs. `name` is its full name. */
export async function createReferenced(parent: Workspace, name: string, outputs: Record<string, Json>): Promise<void> {
  const [, project = "", stack = ""] = name.split("/");
  const workspace = { ...parent, cwd: path.join(parent.cwd, name) };
  await createStack(workspace, project, stack);
  const root = { urn: urnOf(stack, project, "", rootType, `${project}-${stack}`), type: rootType, outputs };
  const file = path.join(workspace.cwd, "state.json");
  writeFileSync(file, JSON.stringify({ version: 3, deployment: { resources: [root] } }));
  await pulumi(workspace, ["stack", "import", "--stack", stack, "--file", file]);
}
