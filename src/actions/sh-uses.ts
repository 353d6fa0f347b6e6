// Quotes keep a value from the shell's first reading. Some commands read their words a second time, as code or as
// arithmetic, and there only a value that has no meaning to the shell is safe.
import { ChangeoverError } from "../core/errors";
import { type Command, isAssignment, type Outline, type Part, type Word } from "./sh-places";

/** One word of a command as its program gets it, and the numbers of the values that it may hold. */
interface Argument {
  text: string;
  values: number[];
  /** It is one value and nothing else. */
  whole?: boolean;
}

/** In a word's text, this stands for the path that `<(…)` becomes. */
const pipe = "/dev/fd/\0";
const plain = /^[\p{L}\p{N}_./:@%+=,-]*$/u;
const shells = /^(r?ba|a|da|m?k|z|fi)?sh$/;
const takesCommand = /^(su|runuser|flock|script|sg)$/;
const interpreters = /^(python[\d.]*|perl|ruby|node|php)$/;
const wrappers =
  /^(sudo|doas|env|exec|command|builtin|nohup|timeout|nice|setsid|xargs|runuser|chroot|nsenter|busybox|sshpass)$/;

// bash runs a substitution that it finds in a subscript or in an array's list, though that came from quoted text.
const substitutes = /((^|[\w\0])\[|(^|[=\0])\().*(\$[({]|`|[<>]\().*[\])]/s;
// What evaluates a subscript in a word, or in any variable that the word names.
const evaluates = new RegExp(
  [
    /\(\(|\$\[|\[\[|\[\s|\w\[|=\(|\$\{(!|\w+:[^-=?+])|\bprintf\s+(-v|["']?[\0$])/,
    /\b(let|test|declare|typeset|local|readonly|export\s+-\w+|read|unset|wait|mapfile|readarray|getopts)\s/,
    /\b(S?RANDOM|OPTIND|SECONDS|HISTCMD)\+?=/,
  ]
    .map(({ source }) => source)
    .join("|"),
);

const asArgument = `Pass it as an argument, as in bash -c 'echo "$1"' - \${value}`;

/**
 * Throws if the script would run one of the values. Each value is a list of words. `scripts` are those that `sh` has
 * made, which are code already.
 */
export function refuseEvaluated(outline: Outline, template: string, values: string[][], scripts: Set<string>): void {
  const refuse = (numbers: number[], isSafe: (text: string) => boolean, problem: string, fix: string): void => {
    const number = numbers.find((each) => !values[each]?.every(isSafe));
    if (number !== undefined) throw new ChangeoverError(`Value ${number + 1} of this sh template ${problem}.`, { fix });
  };
  const all = [...values.keys()];
  refuse(
    all.slice(outline.unsureFrom),
    (text) => plain.test(text),
    "follows syntax that shells read in different ways, so it cannot be quoted",
    "Give it in the env option, and use the variable.",
  );
  const flow = new Flow(outline, values);
  const prompts = [...template.matchAll(/\$\{(\w+)@P\}/g)].map(([, variable]) => flow.read([{ variable }]));
  const computes = evaluates.test(template);
  // Any value may reach such a subscript, through a function's arguments or a file.
  const hasVariableSubscript = /\w\[[^\]\n]*[$`]|\[[^\]\n]*[$`][^\]\n]*\]\+?=/.test(template);
  for (const command of outline.commands) {
    const words = flow.argumentsOf(command);
    refuse(
      [...prompts, ...flow.codeIn(command)].flatMap((argument) => argument.values),
      (text) => plain.test(text) || scripts.has(text),
      "would be read again as code",
      `${asArgument}, or make the inner script with sh too.`,
    );
    refuse(
      numbersIn(words).flatMap((argument) => argument.values),
      (text) => /^\s*[-+]?[\w#]*\s*$/.test(text),
      "would be evaluated as arithmetic, and is not a number",
      "Give a number, or compare it as text.",
    );
    const direct = [...words, ...command.redirections.map(({ target }) => flow.read(target))];
    refuse(
      [
        ...(computes ? direct.filter(({ text }) => substitutes.test(text)).flatMap((each) => each.values) : []),
        ...(hasVariableSubscript ? all.filter((each) => /\$[({]|`/.test(String(values[each]))) : []),
      ],
      (text) => !/[$`()[\]]/.test(text),
      "could be evaluated as an array's subscript, which would run the command in it",
      "Check where the value comes from. If it is meant, use it in a script of its own.",
    );
  }
}

/** Follows values through variables, functions and the output of `echo`, in whatever order the script runs. */
class Flow {
  private readonly sources = new Map<string, Word[]>();

  constructor(
    private readonly outline: Outline,
    private readonly values: string[][],
  ) {
    for (const command of outline.commands) this.noteAssignments(command);
  }

  argumentsOf({ words }: Command): Argument[] {
    return words.flatMap((word) => {
      const [only] = word;
      if (word.length !== 1 || typeof only !== "number" || this.outline.places[only] !== "code") return this.read(word);
      return this.values[only]?.map((text) => ({ text, values: [only], whole: true })) ?? [];
    });
  }

  /** In the text, NUL stands for whatever the shell expands. */
  read(word: Word, seen = new Set<string>()): Argument {
    const pieces = word.map((part) => this.piece(part, seen));
    return { text: pieces.map(({ text }) => text).join(""), values: pieces.flatMap(({ values }) => values) };
  }

  /** The words that the command hands to an interpreter. */
  codeIn(command: Command): Argument[] {
    const words = this.argumentsOf(command);
    const targets = (operator: string): Argument[] =>
      command.redirections.filter((each) => each.operator === operator).map(({ target }) => this.read(target));
    const input = [
      ...targets("<<<"),
      ...targets("<").filter(isPrinted),
      ...printedBy(command.after).map((word) => this.read(word)),
    ];
    const found = [...targets(">&"), ...words.filter(({ text }) => /^(PS4|PROMPT_COMMAND|BASH_ENV)=/.test(text))];
    const start = words.findIndex(({ text }) => !/^\w+\+?=/.test(text));
    const names = words.map(({ text }) => text.replace(/.*\//s, ""));
    for (const [index, name] of names.entries()) {
      const isProgram = index === start || (index > start && wrappers.test(names[start] ?? ""));
      found.push(...codeAmong(name, words.slice(index + 1), isProgram, input));
    }
    return found;
  }

  private piece(part: Part, seen: Set<string>): Argument {
    if (typeof part === "string") return { text: part, values: [] };
    if (typeof part === "number") return { text: this.values[part]?.join(" ") ?? "", values: [part] };
    const name = part.variable?.replace(/^(\d+|\*)$/, "@");
    const words = part.commands?.flatMap(printedBy) ?? (name && !seen.has(name) ? (this.sources.get(name) ?? []) : []);
    if (name) seen.add(name);
    const inner = words.map((word) => this.read(word, seen)).filter(({ values }) => values.length > 0);
    return {
      text: `${part.isPipe ? pipe : "\0"}${inner.map(({ text }) => text).join("")}`,
      values: inner.flatMap(({ values }) => values),
    };
  }

  private noteAssignments({ words, redirections, after }: Command): void {
    const add = (name: unknown, ...added: Word[]): void =>
      void this.sources.set(String(name), [...(this.sources.get(String(name)) ?? []), ...added]);
    const [[program] = [], ...rest] = words.filter((word) => !isAssignment(word));
    for (const [start, ...value] of words.filter(isAssignment)) {
      const [, name, text = ""] = /^(\w+)\+?=?(.*)/s.exec(String(start)) ?? [];
      add(name, [text, ...value]);
    }
    if (program === "for") add(rest[0]?.[0], ...rest.slice(2));
    else if (program === "printf" && rest[0]?.[0] === "-v") add(rest[1]?.[0], ...rest.slice(2));
    else if (program === "read") {
      const input = [...redirections.map(({ target }) => target), ...printedBy(after)];
      for (const [name] of [...rest, ["REPLY"]]) add(name, ...input);
    } else if (program === "set" || this.isFunction(program)) add("@", ...rest);
  }

  /** The name of a function stands alone where it is defined. */
  private isFunction(name: Part | undefined): boolean {
    return this.outline.commands.some(({ words: [first, second] }) =>
      first?.[0] === "function" ? second?.[0] === name : first?.length === 1 && first[0] === name && !second,
    );
  }
}

function printedBy(command: Command | undefined): Word[] {
  const [[program] = [], ...rest] = command?.words ?? [];
  if (program === "cat" && rest.length === 0) return command?.redirections.map(({ target }) => target) ?? [];
  return program === "echo" || program === "printf" ? rest : [];
}

/** Which of the words after `name` are code. `isProgram` is false where the name may be a mere argument. */
function codeAmong(name: string, rest: Argument[], isProgram: boolean, input: Argument[]): Argument[] {
  const following = (option: RegExp): Argument[] => rest.filter((_, index) => option.test(rest[index - 1]?.text ?? ""));
  if (shells.test(name)) {
    const operand = firstOperand(rest, /^[-+]\w*[oO]$/);
    const options = rest.slice(0, operand).map(({ text }) => text);
    if (options.some((text) => /^-\w*c/.test(text))) return rest.slice(operand, operand + 1);
    if (!isProgram) return [];
    return operand === rest.length || options.includes("-s")
      ? input
      : rest.slice(operand, operand + 1).filter(isPrinted);
  }
  if (takesCommand.test(name))
    return [...following(/^(-\w*c|--command)$/), ...rest.filter(({ text }) => text.startsWith("--command="))];
  // A value that is the whole program is meant to be one.
  if (interpreters.test(name)) return following(/^-\w*[cer]$/).filter(({ whole }) => !whole);
  if (!isProgram) return [];
  if (/^[gmn]?awk$/.test(name) && !rest.some(({ text }) => text === "-f"))
    return rest
      .slice(firstOperand(rest, /^-[vF]$/))
      .slice(0, 1)
      .filter(({ whole }) => !whole);
  if (name === "ssh") {
    const remote = rest.slice(firstOperand(rest, /^-\w*[BbcDEeFIiJLlmOoPpQRSWw]$/) + 1);
    return remote.length > 0 ? remote : input;
  }
  if (name === "source" || name === ".")
    return rest[0]?.text === "/dev/stdin" ? input : rest.slice(0, 1).filter(isPrinted);
  if (name === "trap") return rest.slice(0, rest[0]?.text === "--" ? 2 : 1);
  if (/^(compgen|mapfile|readarray)$/.test(name)) return following(/^-[CW]$/);
  return /^(eval|alias|watch)$/.test(name) ? rest : [];
}

function isPrinted({ text }: Argument): boolean {
  return text.startsWith(pipe);
}

/** The index of the first word that is neither an option nor its argument. */
function firstOperand(words: Argument[], takesArgument: RegExp): number {
  let index = 0;
  for (let word = words[0]; word && /^[-+][\w-]*(=|$)|^-\w/.test(word.text); word = words[index])
    index += takesArgument.test(word.text) ? 2 : 1;
  return Math.min(index, words.length);
}

function numbersIn(words: Argument[]): Argument[] {
  if (words[0]?.text !== "[[") return [];
  const compares = (index: number): boolean => /^-(eq|ne|[lg][te])$/.test(words[index]?.text ?? "");
  return words.filter((_, index) => compares(index - 1) || compares(index + 1));
}
