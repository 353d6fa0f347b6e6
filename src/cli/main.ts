#!/usr/bin/env node
// Parses arguments, calls the library, and draws what it reports.
import { resolve } from "node:path";
import { Command, CommanderError, InvalidArgumentError, Option } from "commander";
import { ChangeoverError } from "../core/errors";
import { version } from "../protocol/messages";
import * as library from "../run";
import { drawCheck } from "./draw-check";
import { drawHistory, drawRun } from "./draw-history";
import { drawStatus } from "./draw-status";
import { type Flags, Terminal } from "./terminal";
import { watchOptions, withWatchFlags } from "./watch-flags";
import { argsFrom } from "./workflow-args";

const collect = (value: string, earlier: string[] = []): string[] => [...earlier, value];

const deleteData = 'let this run delete a unit, member or generation ("db 3") that holds data';
const onlyTriggered = "act on watched values and maxAge alone, and refuse if the program has other changes";

function positive(value: string): number {
  if (!/^[1-9]\d*$/.test(value) || !Number.isSafeInteger(Number(value)))
    throw new InvalidArgumentError("Give a whole number from 1 up.");
  return Number(value);
}

const afterHelp = `
To start:
  changeover init my-site
  changeover up --stack dev

Exit codes: 0 done, 1 failed or declined, 2 bad usage or program,
3 another run holds the stack, 4 a person must act.`;

const program = new Command("changeover")
  .description("Replace servers with Pulumi, only once their successors work.")
  .version(version)
  .showHelpAfterError("See changeover --help.")
  .configureHelp({ showGlobalOptions: true })
  .addHelpText("after", afterHelp)
  .exitOverride()
  .option("-C, --cwd <folder>", "run as if started in this folder")
  .option("-j, --json", "print JSON, one object to a line")
  .addOption(new Option("--color <when>", "colour the output").choices(["auto", "always", "never"]).default("auto"))
  .option("--non-interactive", "never ask, and print plain lines");

/** Adds a command whose action gets the terminal and its own arguments, and returns the exit code. */
function command<Args extends unknown[]>(
  usage: string,
  description: string,
  act: (terminal: Terminal, ...args: Args) => Promise<number>,
): Command {
  const added = program.command(usage).description(description);
  return added.action(async () => {
    const terminal = await Terminal.open(added.optsWithGlobals<Flags>());
    process.exitCode = await act(terminal, ...(added.processedArgs as Args)).catch((error) => terminal.fail(error));
    terminal.close();
  });
}

function onStack(added: Command): Command {
  return added.option("-s, --stack <name>", "the stack; by default the selected one");
}

function planning(added: Command): Command {
  return onStack(added)
    .option("--config-file <file>", "use this instead of Pulumi.STACK.yaml")
    .option("--policy-pack <folder>", "check the plan and its updates with this policy pack", collect)
    .option("--policy-pack-config <file>", "the configuration of the policy pack in the same position", collect)
    .option("-p, --parallel <n>", "the most resource operations at once", positive)
    .option("--wait-for-lock <time>", 'wait this long, such as "10m", for another run to end')
    .option("--keep-failed", "leave failed generations running, for debugging");
}

/** Adds a command that changes a stack, and asks first. */
function changing<Args extends unknown[]>(
  usage: string,
  description: string,
  operate: (options: Flags & library.RunOptions, ...args: Args) => Promise<library.Result>,
): Command {
  const act = async (terminal: Terminal, ...args: Args): Promise<number> =>
    (await operate(terminal.asking(), ...args)).exitCode;
  return planning(command(usage, description, act))
    .option("-y, --yes", "do not ask")
    .option("-m, --message <text>", "a note for the history")
    .option("-r, --refresh", "read every resource from the cloud first")
    .option("--delete-data <name>", deleteData, collect)
    .option("--skip-retire <name>", 'delete this unit or generation ("web 3") without its retire steps', collect);
}

command("init [folder]", "write a working project", async (terminal, folder?: string) => {
  const { cwd = ".", name, template } = terminal.flags;
  const result = await library.init({ cwd: resolve(cwd, folder ?? "."), name, template });
  terminal.show("init", result, () => [
    `Wrote ${result.files.join(", ")}.`,
    ...(result.localBackend
      ? ["Pulumi has no login, so the state is kept in .pulumi-state/. Back that folder up."]
      : []),
    "",
    "Next:",
    ...result.next.map((line) => `  ${line}`),
  ]);
  return 0;
})
  .option("-n, --name <name>", "the project's name; by default the folder's")
  .addOption(
    new Option("--template <name>", "what the project deploys")
      .choices(["local", "digitalocean", "aws"])
      .default("local"),
  );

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

changing("run <workflow>", "start a workflow", (options, name: string) =>
  library.run(name, { ...options, args: argsFrom(options.arg, options.argEnv) }),
)
  .option("--arg <name=value>", "an argument of the workflow", collect)
  .option("--arg-env <name=variable>", "an argument from the environment, for secrets", collect);

changing("resume", "go on with the unfinished workflow", library.resume).addOption(
  new Option("--assume <answer>", "whether the once step that was cut short took effect").choices(["done", "not-done"]),
);

changing("approve [name]", "give the approval that the workflow waits for, and go on", (options, name?: string) =>
  library.approve({ ...options, name }),
);

changing("abort", "undo the unfinished workflow", library.abort).option(
  "--forget",
  "give it up without running its code: nothing is undone",
);

withWatchFlags(
  planning(
    command("watch", "keep running: act on triggers, schedules and webhooks, and heal", async (terminal) => {
      await library.keepWatch({ ...terminal.options, ...watchOptions(terminal.flags) });
      return 0;
    }),
  ),
  positive,
);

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
  command("unlock", "remove the locks of a dead run, or of a dead Pulumi command", async (terminal) => {
    const ask = terminal.question();
    const unlocked = await library.unlock({
      ...terminal.options,
      approve: (holder) =>
        ask(
          `${holder ? `${holder.by} has held the stack since ${holder.since}. ` : ""}Remove the stack's locks, unless a run shows that it is alive?`,
        ),
    });
    terminal.show("unlocked", unlocked, () => [
      unlocked ? "Unlocked. Run `changeover up` to go on." : "Left as it is.",
    ]);
    return 0;
  }),
).option("-y, --yes", "do not ask");

program.parseAsync().catch((error) => {
  if (!(error instanceof CommanderError)) throw error;
  process.exitCode = error.exitCode === 0 ? 0 : 2;
});
