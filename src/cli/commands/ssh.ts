import * as library from "../../run";
import { command, onStack } from "../command";
import { escaped, printable } from "../draw";
import type { Terminal } from "../terminal";

const examples = `
Examples:
  changeover ssh web                 a shell on the live generation
  changeover ssh web 4               on generation 4, live or not
  changeover ssh web -- uptime       on each member, if web is a fleet
  changeover ssh 'web[a]' -- 'ps aux | grep nginx'`;

async function connect(terminal: Terminal, unit: string, words: string[]): Promise<number> {
  const { json } = terminal.flags;
  const { dim, red } = terminal.colors;
  // `status` calls a generation "web 4", and that is what people type.
  const number = /^\d+$/.test(words[0] ?? "") ? words.shift() : undefined;
  const result = await library.shell(number ? `${unit} ${number}` : unit, {
    ...terminal.passing,
    command: words.length === 1 ? words[0] : words,
    attach: !json,
    onOutput: json
      ? undefined
      : ({ generation, stream, line }) =>
          process[stream].write(`${dim(`${escaped(generation)} │`)} ${printable(line)}\n`),
  });
  terminal.show("shell", result, () => []);
  for (const { generation, exitCode, error } of result.sessions) {
    const problem =
      error ?? (exitCode !== 0 && result.sessions.length > 1 && `The command exited with code ${exitCode}.`);
    if (problem) terminal.tell(`${red(`${escaped(generation)}:`)} ${printable(problem)}`);
  }
  return result.exitCode;
}

export function addSsh(): void {
  onStack(command("ssh <unit> [command...]", "open a shell on a unit's server, or run a command there", connect))
    .usage("[options] <unit> [generation] [-- command...]")
    .option("--all-at-once", "run on all members of a fleet at the same time")
    .option("--config-file <file>", "use this instead of Pulumi.STACK.yaml")
    .showHelpAfterError("A command for the server goes after --. See changeover ssh --help.")
    .addHelpText("after", examples);
}
