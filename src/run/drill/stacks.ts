// The drill's dealings with the backend: making its stack, reading the others, and removing it.
import { randomBytes } from "node:crypto";
import { copyFileSync, existsSync, rmSync } from "node:fs";
import { type Claims, claimsOf } from "../../core/drill/claims";
import { messageOf } from "../../core/errors";
import type { StoredResource } from "../../core/stack/checkpoint";
import { pulumi, type Workspace, withLazyCollector } from "../../pulumi/cli";
import { readYaml } from "../../pulumi/settings-file";
import { isMissing, type Stack } from "../../pulumi/stack";

const drillName = /(^|\/)drill-[\da-f]{6}$/;

/** In the same organization as `source`. */
export function nameBeside(source: Stack): string {
  return source.name.replace(/[^/]*$/, `drill-${randomBytes(3).toString("hex")}`);
}

async function listed(workspace: Workspace, ...flags: string[]): Promise<{ name: string; resourceCount?: number }[]> {
  const stacks: { name: string }[] = JSON.parse(await pulumi(workspace, ["stack", "ls", "--json", ...flags]));
  return stacks.filter(({ name }) => !name.endsWith(".changeover"));
}

/** Makes `stack`, with the settings of `source` and then these. The selected stack stays selected. */
export async function createStack(stack: Stack, source: Stack, config: Record<string, string>): Promise<void> {
  const hasFile = existsSync(source.configFile);
  // A project's first stack need not exist yet, as for `up`.
  const isFirst = (await listed(source.workspace)).length === 0;
  if (isFirst && hasFile) copyFileSync(source.configFile, stack.configFile);
  const { secretsprovider } = hasFile ? readYaml(source.configFile) : { secretsprovider: undefined };
  await pulumi(stack.workspace, [
    ...["stack", "init", "--stack", stack.name, "--no-select"],
    ...(isFirst ? [] : ["--copy-config-from", source.name]),
    ...(secretsprovider ? ["--secrets-provider", String(secretsprovider)] : []),
  ]).catch(async (error) => {
    // This gives the usual error for a stack that does not exist.
    if (!isFirst) await source.export();
    throw error;
  });
  const settings = Object.entries(config).flatMap(([key, value]) => ["--plaintext", `${key}=${value}`]);
  if (settings.length > 0) await pulumi(stack.workspace, ["config", "set-all", "--stack", stack.name, ...settings]);
}

/** From the companion's folder, because `stack rm` also unselects whichever stack the project has selected. */
export async function removeStack(stack: Stack): Promise<void> {
  const remove = (name: string, ...flags: string[]): Promise<unknown> =>
    pulumi(stack.companion, ["stack", "rm", "--stack", name, "--yes", ...flags]).catch((error) =>
      isMissing(error) ? undefined : Promise.reject(error),
    );
  await remove(stack.companionName, "--force");
  await remove(stack.name);
  rmSync(stack.configFile, { force: true });
}

/** Reads every stack of the backend, with no secret decrypted. `folder` is outside any project, so all names work there. */
export async function readOthers(source: Stack, folder: string): Promise<{ claims: Claims; warnings: string[] }> {
  const workspace = withLazyCollector({ ...source.companion, cwd: folder });
  const names = (await listed(workspace, "--all")).flatMap(({ name, resourceCount }) =>
    resourceCount === 0 ? [] : name,
  );
  const warnings = names
    .filter((name) => drillName.test(name))
    .map(
      (name) => `The drill ${name} is running, or was killed. If it was: changeover destroy --stack ${name} --remove`,
    );
  const stacks: { name: string; resources: StoredResource[] }[] = [];
  const readInTurn = async (): Promise<void> => {
    for (let name = names.shift(); name; name = names.shift()) {
      try {
        const { deployment } = JSON.parse(await pulumi(workspace, ["stack", "export", "--stack", name]));
        stacks.push({ name: name.replace(/^organization\//, ""), resources: deployment?.resources ?? [] });
      } catch (error) {
        warnings.push(`Stack ${name} cannot be read, so the drill does not know what it owns. ${messageOf(error)}`);
      }
    }
  };
  await Promise.all(Array.from({ length: 4 }, readInTurn));
  return { claims: claimsOf(stacks), warnings };
}
