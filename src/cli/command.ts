// What all commands share: the global flags, and the ways to add a command.
import { Command, InvalidArgumentError, Option } from "commander";
import { version } from "../protocol/messages";
import type * as library from "../run";
import { withAdvice } from "./pulumi-habits";
import { type Flags, Terminal } from "./terminal";

export const collect = (value: string, earlier: string[] = []): string[] => [...earlier, value];

export const deleteData = 'let this run delete a unit, member or generation ("db 3") that holds data';

export const noPromote = "stop once new generations are verified, and wait for promote";

export function positive(value: string): number {
  if (!/^[1-9]\d*$/.test(value) || !Number.isSafeInteger(Number(value)))
    throw new InvalidArgumentError("Give a whole number from 1 up.");
  return Number(value);
}

function configValue(pair: string, earlier: Record<string, string> = {}): Record<string, string> {
  const [, key, value = ""] = /^([^=]+)=(.*)/s.exec(pair) ?? [];
  if (!key) throw new InvalidArgumentError("Write it as key=value.");
  return { ...earlier, [key]: value };
}

const afterHelp = `
To start:
  changeover init my-site
  changeover up --stack dev

Exit codes: 0 done, 1 failed or declined, 2 bad usage or program,
3 another run holds the stack, 4 a person must act.`;

export const program = new Command("changeover")
  .description("Replace servers with Pulumi, only once their successors work.")
  .version(version)
  .showHelpAfterError("See changeover --help.")
  .configureOutput({ outputError: (complaint, write) => write(withAdvice(complaint)) })
  .configureHelp({ showGlobalOptions: true })
  .addHelpText("after", afterHelp)
  .exitOverride()
  .option("-C, --cwd <folder>", "run as if started in this folder")
  .option("-j, --json", "print JSON, one object to a line")
  .addOption(new Option("--color <when>", "colour the output").choices(["auto", "always", "never"]).default("auto"))
  .option("--non-interactive", "never ask, and print plain lines");

/** Adds a command whose action gets the terminal and its own arguments, and returns the exit code. */
export function command<Args extends unknown[]>(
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

export function onStack(added: Command): Command {
  return added.option("-s, --stack <name>", "the stack; by default the selected one");
}

export function planning(added: Command): Command {
  return onStack(added)
    .option("-c, --config <key=value>", "set a value in the stack's configuration, and save it", configValue)
    .option("--config-path", 'read the keys of --config as paths, such as "db.size"')
    .option("--config-file <file>", "use this instead of Pulumi.STACK.yaml")
    .option("--policy-pack <folder>", "check the plan and its updates with this policy pack", collect)
    .option("--policy-pack-config <file>", "the configuration of the policy pack in the same position", collect)
    .option("-p, --parallel <n>", "the most resource operations at once", positive)
    .option("--wait-for-lock <time>", 'wait this long, such as "10m", for another run to end')
    .option("--assume-stopped <generation>", 'you have stopped it ("app 3"), so send it no handOver step', collect)
    .option("--keep-failed", "leave failed generations running, for debugging");
}

/** Adds a command that changes a stack, and asks first. */
export function changing<Args extends unknown[]>(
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
