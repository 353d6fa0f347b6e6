import { ChangeoverError } from "../../core/errors";
import * as library from "../../run";
import { command, onStack } from "../command";
import { drawCheck } from "../draw-check";
import { drawHistory, drawRun } from "../draw-history";
import { drawStatus } from "../draw-status";

export function addInspecting(): void {
  onStack(
    command("status", "show what is recorded as live, and what else is running", async (terminal) => {
      const status = await library.status(terminal.options);
      terminal.show("status", status, (shown) => drawStatus(shown, terminal.colors));
      return 0;
    }),
  );

  onStack(
    command(
      "history [run]",
      'list recent runs, or show the logs of one ("last" for the newest)',
      async (terminal, id?: string) => {
        const runs = await library.history(terminal.options);
        const run = id === "last" ? runs[0] : runs.find((each) => id !== undefined && each.id.endsWith(id));
        if (id !== undefined && !run)
          throw new ChangeoverError(`The history has no run "${id}".`, { fix: "`changeover history` lists them." });
        terminal.show("history", run ? [run] : runs, (shown) =>
          run ? shown.flatMap((each) => drawRun(each, terminal.colors)) : drawHistory(shown, terminal.colors),
        );
        return 0;
      },
    ),
  );

  onStack(
    command(
      "check",
      "read the cloud and run the live generations' checks; exit 1 on drift or failure",
      async (terminal) => {
        const result = await library.check(terminal.options);
        terminal.show("check", result, (shown) => drawCheck(shown, terminal.colors));
        return result.exitCode;
      },
    ),
  )
    .option("--config-file <file>", "use this instead of Pulumi.STACK.yaml")
    .option("--wait-for-lock <time>", "on Pulumi Cloud, wait this long for the account's one update");
}
