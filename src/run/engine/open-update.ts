// Starts an update or a preview of the stack, when it is its turn.
import { canonical } from "../../core/data";
import { ChangeoverError } from "../../core/errors";
import type { Checkpoint } from "../../core/stack/checkpoint";
import type { Stored } from "../../core/stack/stored";
import type { Workspace } from "../../pulumi/cli";
import { EnvironmentReport } from "../../pulumi/environment";
import type { Monitor } from "../../pulumi/monitor";
import { Update, type UpdateOptions } from "../../pulumi/update";
import type { Context } from "../context";

export interface Opened {
  update: Update;
  /** The variables of the stack's ESC environments. */
  variables: Record<string, string>;
  /** The update had to wait, and the stack is no longer as it was read. */
  isStale: boolean;
}

const contentOf = ({ resources }: Checkpoint): string =>
  canonical(resources.map(({ urn, id, inputs, outputs }) => [urn, id, inputs, outputs]));

export async function openUpdate(
  context: Context,
  workspace: Workspace,
  options: UpdateOptions,
  { preview, runsProgram }: { preview: boolean; runsProgram: boolean },
  stored: Stored,
): Promise<Opened> {
  const { stack } = context;
  const report = stack.isHosted && runsProgram ? new EnvironmentReport(workspace) : undefined;
  let tries = 0;
  let update: Update | undefined;
  try {
    update = await context.update(preview, async () => {
      tries++;
      update = await Update.start(report?.workspace ?? workspace, options);
      return { value: update, ended: update.command.exit };
    });
    const variables = await report?.read(update);
    if (report && !variables && stack.hasEnvironment) throw noVariables(stack.name);
    // Which of them are secret cannot be seen from here.
    context.mask(Object.values(variables ?? {}));
    const isStale = tries > 1 && !preview && contentOf(await stack.export()) !== contentOf(stored.checkpoint);
    return { update, variables: variables ?? {}, isStale };
  } catch (error) {
    await update?.finish(false);
    throw error;
  } finally {
    report?.close();
  }
}

function noVariables(stack: string): ChangeoverError {
  return new ChangeoverError(`Stack ${stack} has an ESC environment, and its variables cannot be read from Pulumi.`, {
    code: "not-set-up",
    fix: "Use a current Pulumi CLI, without PULUMI_IGNORE_AMBIENT_PLUGINS. On Windows, run changeover in WSL.",
  });
}

/** Runs `act` in a preview of no program. */
export async function inEmptyPreview<T>(context: Context, act: (monitor: Monitor) => Promise<T>): Promise<T> {
  const args = ["preview", "--refresh=false", ...context.flags];
  const update = await context.update(true, async () => {
    const started = await Update.start({ ...context.stack.workspace, policyFlags: [] }, { args, onEvent: () => {} });
    return { value: started, ended: started.command.exit };
  });
  return act(update.monitor).finally(() => update.finish(false));
}
