import * as library from "../../run";
import { collect, command, onStack, planning, positive } from "../command";
import { watchOptions, withWatchFlags } from "../watch-flags";

export function addWatching(): void {
  withWatchFlags(
    planning(
      command("watch", "keep running: act on triggers, schedules and webhooks, and heal", async (terminal) => {
        await library.keepWatch({ ...terminal.options, ...watchOptions(terminal.flags) });
        return 0;
      }),
    ),
    positive,
    collect,
  );

  const choices = [
    ["pin <name> [version]", "hold a watched value at a version; by default the deployed one", library.pin],
    ["unpin <name>", "let a watched value move again", library.unpin],
    ["skip <name> [version]", "pass over one version of a watched value; by default the newest", library.skip],
    ["unskip <name> [version]", "take a skipped version after all; by default every one", library.unskip],
  ] as const;
  for (const [usage, description, operate] of choices) {
    onStack(
      command(usage, description, async (terminal, name: string, version?: string) => {
        return (await operate(name, { ...terminal.options, version })).exitCode;
      }),
    )
      .option("--config-file <file>", "use this instead of Pulumi.STACK.yaml")
      .option("--wait-for-lock <time>", 'wait this long, such as "10m", for another run to end');
  }
}
