import * as library from "../../run";
import { runNamed } from "../../run/run-names";
import { command, onStack } from "../command";
import { drawCheck } from "../draw-check";
import { drawHistory, drawRun } from "../draw-history";
import { LogDrawing } from "../draw-logs";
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
        const run = id === undefined ? undefined : runNamed(runs, id);
        terminal.show("history", run ? [run] : runs, (shown) =>
          run ? shown.flatMap((each) => drawRun(each, terminal.colors)) : drawHistory(shown, terminal.colors),
        );
        return 0;
      },
    ),
  );

  onStack(
    command("logs [run]", "show all that the steps of a run printed", async (terminal, run?: string) => {
      const drawing = new LogDrawing(terminal.colors);
      // A progress bar redraws its line, and only the last drawing counts.
      const flat = (text: string | undefined): string | undefined =>
        text
          ?.split("\n")
          .map((line) => line.slice(line.trimEnd().lastIndexOf("\r") + 1))
          .join("\n");
      const result = await library.logs({
        ...terminal.passing,
        run,
        onLog: (entry) => terminal.show("log", { ...entry, text: flat(entry.text) }, (shown) => drawing.draw(shown)),
      });
      terminal.show("logs", result, (shown) => drawing.end(shown));
      return 0;
    }),
  )
    .option("-f, --follow", "go on until the run ends")
    .option("-u, --unit <name>", 'only this unit, member or generation ("web 3")');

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
