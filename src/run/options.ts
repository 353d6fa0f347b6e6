import type { Duration } from "../core/duration";
import type { Event, Plan } from "./events";

export interface StackOptions {
  /** A folder in the Pulumi project. Defaults to the current one. */
  cwd?: string | undefined;
  /** Defaults to the selected stack. */
  stack?: string | undefined;
  /** Added to this process's environment, for Pulumi and the program. */
  env?: Record<string, string | undefined> | undefined;
  onEvent?: ((event: Event) => void) | undefined;
}

export interface PreviewOptions extends StackOptions {
  /** Replaces Pulumi.STACK.yaml. */
  configFile?: string | undefined;
  /** Plain values to save in the stack's configuration first, as `pulumi up -c` does. */
  config?: Record<string, string> | undefined;
  /** The keys of `config` are paths, such as "db.size". */
  configPath?: boolean | undefined;
  /** Gives the plan its `diff`: old and new values. */
  diff?: boolean | undefined;
  /** A file that `preview` saves the plan in. */
  out?: string | undefined;
  /** Folders of local policy packs. A mandatory violation in the plan stops the run. */
  policyPack?: string[] | undefined;
  /** A configuration file for each policy pack, in the same order. */
  policyPackConfig?: string[] | undefined;
  /** The most resource operations at once. */
  parallel?: number | undefined;
  /** Units or members, such as "web" or "web[a]", that get a new generation even if nothing changed. */
  replace?: string[] | undefined;
  /** Units, members or generations ("db 3") that this run may delete though they hold data. */
  deleteData?: string[] | undefined;
  /** Generations ("app 3") that you have stopped or powered off. They are sent no handOver step. */
  assumeStopped?: string[] | undefined;
  /** With `false`, new generations stop once they are verified, and wait for `promote`. */
  promote?: boolean | undefined;
  /** The names or URNs of plain resources. Only these change. */
  target?: string[] | undefined;
  /** Acts on watched values and `maxAge` alone, and refuses if the program has other changes waiting. */
  onlyTriggered?: boolean | undefined;
  /** Reads every resource from the cloud before planning. A preview stores nothing of what it finds. */
  refresh?: boolean | undefined;
  /** Leaves failed generations running. */
  keepFailed?: boolean | undefined;
  /** How long to wait for another run, or for the account's one update, before giving up with exit code 3. */
  waitForLock?: Duration | undefined;
  /** Stops the run at the next safe point. */
  signal?: AbortSignal | undefined;
}

export interface RunOptions extends PreviewOptions {
  /** The file of a saved plan. `up` applies exactly that, or refuses it as stale. */
  plan?: string | undefined;
  /** Asked once, if the plan has changes. Without it, the plan is applied. */
  approve?: ((plan: Plan) => boolean | Promise<boolean>) | undefined;
  /** Units, members or generations ("web 3") that are deleted without their retire and leave steps. */
  skipRetire?: string[] | undefined;
  /** Shown in the history, and to another run that finds the stack held. */
  message?: string | undefined;
}
