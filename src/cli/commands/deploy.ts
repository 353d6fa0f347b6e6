import * as library from "../../run";
import { changing, collect, command, deleteData, planning } from "../command";

const onlyTriggered = "act on watched values and maxAge alone, and refuse if the program has other changes";

export function addDeploying(): void {
  planning(
    command("preview", "show what up would do", async (terminal) => {
      const plan = await library.preview(terminal.options);
      return terminal.flags.expectNoChanges && plan.hasChanges ? 1 : 0;
    }),
  )
    .option("--delete-data <name>", deleteData, collect)
    .option("--replace <unit>", "plan a new generation for this unit or member", collect)
    .option("--only-triggered", onlyTriggered)
    .option("-r, --refresh", "read every resource from the cloud first, and store nothing")
    .option("--expect-no-changes", "exit 1 if the plan has changes");

  changing("up", "plan, ask, and apply", library.up).option("--only-triggered", onlyTriggered);

  changing("replace <unit...>", "like up, with a new generation even if nothing changed", (options, units: string[]) =>
    library.replace(units, options),
  );

  changing("rollback <unit...>", "go back to the generation that keepPrevious kept", (options, units: string[]) =>
    library.rollback(units, options),
  );

  changing("destroy", "retire and delete everything", library.destroy).option(
    "--remove",
    "then remove the stack, its configuration and its history",
  );
}
