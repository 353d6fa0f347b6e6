// Local policy packs. Of Pulumi's commands, only `up` and `preview` take them.
import { existsSync } from "node:fs";
import * as path from "node:path";
import { ChangeoverError } from "../core/errors";

export interface PolicyChoice {
  policyPack?: string[] | undefined;
  policyPackConfig?: string[] | undefined;
}

/** Pulumi reads each of these flags as a line of CSV. */
function flagsFor(name: string, files: string[], cwd: string): string[] {
  return files.map((file) => {
    const absolute = path.resolve(cwd, file);
    if (!existsSync(absolute))
      throw new ChangeoverError(`--${name} names ${absolute}, which does not exist.`, { fix: "Correct the path." });
    return `--${name}="${absolute.replaceAll('"', '""')}"`;
  });
}

/** As in Pulumi, a flag wins over its variable. Paths are relative to `cwd`. */
export function policyFlags(choice: PolicyChoice, env: NodeJS.ProcessEnv, cwd: string): string[] {
  const listIn = (variable: string | undefined): string[] => (variable ? variable.split(",") : []);
  const packs = choice.policyPack ?? listIn(env.PULUMI_OPTION_POLICY_PACK);
  const configs = choice.policyPackConfig ?? listIn(env.PULUMI_OPTION_POLICY_PACK_CONFIG);
  if (configs.length > 0 && configs.length !== packs.length) {
    throw new ChangeoverError(
      `There are ${packs.length} policy packs, and ${configs.length} files to configure them.`,
      {
        fix: "Give one --policy-pack-config for each --policy-pack, in the same order, or none.",
      },
    );
  }
  return [...flagsFor("policy-pack", packs, cwd), ...flagsFor("policy-pack-config", configs, cwd)];
}
