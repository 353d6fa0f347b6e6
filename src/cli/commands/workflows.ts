import { Option } from "commander";
import * as library from "../../run";
import { changing, collect } from "../command";
import { argsFrom } from "../workflow-args";

export function addWorkflows(): void {
  changing("run <workflow>", "start a workflow", (options, name: string) =>
    library.run(name, { ...options, args: argsFrom(options.arg, options.argEnv) }),
  )
    .option("--arg <name=value>", "an argument of the workflow", collect)
    .option("--arg-env <name=variable>", "an argument from the environment, for secrets", collect);

  changing("resume", "go on with the unfinished workflow", library.resume).addOption(
    new Option("--assume <answer>", "whether the once step that was cut short took effect").choices([
      "done",
      "not-done",
    ]),
  );

  changing("approve [name]", "give the approval that the workflow waits for, and go on", (options, name?: string) =>
    library.approve({ ...options, name }),
  );

  changing("abort", "undo the unfinished workflow", library.abort).option(
    "--forget",
    "give it up without running its code: nothing is undone",
  );
}
