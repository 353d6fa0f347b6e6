import { Option } from "commander";
import * as library from "../../run";
import { changing, collect, command, deleteData, noPromote, planning } from "../command";
import { escaped } from "../draw";

const onlyTriggered = "act on watched values and maxAge alone, and refuse if the program has other changes";

const target = "change only this plain resource, by name or URN";
const diff = "show old and new values";

export function addDeploying(): void {
  planning(
    command("preview", "show what up would do", async (terminal) => {
      const plan = await library.preview(terminal.options);
      const { out, json } = terminal.flags;
      terminal.close();
      if (out !== undefined && !json) terminal.tell(`Saved in ${escaped(out)}. \`changeover up --plan\` applies it.`);
      return terminal.flags.expectNoChanges && plan.hasChanges ? 1 : 0;
    }),
  )
    .option("--delete-data <name>", deleteData, collect)
    .option("--no-promote", noPromote)
    .option("-t, --target <urn>", target, collect)
    .option("--replace <unit>", "plan a new generation for this unit or member", collect)
    .option("--only-triggered", onlyTriggered)
    .option("-r, --refresh", "read every resource from the cloud first, and store nothing")
    .option("--diff", diff)
    .option("-o, --out <file>", "save the plan, for up --plan")
    .addOption(new Option("--markdown", "print the plan for a pull request").conflicts("json"))
    .option("--expect-no-changes", "exit 1 if the plan has changes");

  changing("up", "plan, ask, and apply", library.up)
    .option("--only-triggered", onlyTriggered)
    .option("--diff", diff)
    .option("--no-promote", noPromote)
    .option("-t, --target <urn>", target, collect)
    .option("--plan <file>", "apply exactly this saved plan, without asking");

  changing("replace <unit...>", "like up, with a new generation even if nothing changed", (options, units: string[]) =>
    library.replace(units, options),
  )
    .option("--diff", diff)
    .option("--no-promote", noPromote);

  changing("rollback <unit...>", "go back to the generation that keepPrevious kept", (options, units: string[]) =>
    library.rollback(units, options),
  );

  changing("destroy", "retire and delete everything", library.destroy).option(
    "--remove",
    "then remove the stack, its configuration and its history",
  );
}
