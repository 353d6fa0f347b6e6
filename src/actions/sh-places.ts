// Reads a script with gaps in it as the shell would, to learn how each gap is quoted and which command it is part of.
import { ChangeoverError } from "../core/errors";

/** Where in a script a value stands. Only the first three have a way to quote it. */
export type Place = "code" | "'" | '"' | "a comment" | "a here-document" | "backquotes" | "$'…'" | "an expansion";

/** A piece of a word, without its quotes: text, a gap by its number, or something that the shell expands. */
export type Part = string | number | { variable?: string | undefined; commands?: Command[]; isPipe?: boolean };

export type Word = Part[];

export interface Command {
  words: Word[];
  redirections: { operator: string; target: Word }[];
  /** The command whose output is piped into this one. */
  after: Command | undefined;
}

export interface Outline {
  places: Place[];
  commands: Command[];
  /** The gaps from this one on follow something that shells read in different ways. */
  unsureFrom: number;
}

/** What is open at one level of parentheses. */
interface Level {
  command: Command;
  /** For each open `case`: which part of it comes next. */
  cases: ("subject" | "pattern" | "body")[];
  /** Within `[[ … ]]`, where operators are words. */
  inTest: boolean;
}

interface HereDocument {
  marker: string;
  stripsTabs: boolean;
  quoted: boolean;
}

const gap = "\0";
const keywords = new Set(["if", "then", "elif", "else", "while", "until", "do", "!", "{", "time", "coproc"]);

export function outlineOf(texts: string[]): Outline {
  const reader = new Reader(texts.join(gap).replaceAll("\r\n", "\n"));
  reader.list(false, []);
  return reader;
}

export function isAssignment([start]: Word): boolean {
  return typeof start === "string" && /^[A-Za-z_]\w*(\+?=|\[)/.test(start);
}

class Reader implements Outline {
  readonly places: Place[] = [];
  readonly commands: Command[] = [];
  unsureFrom = Number.POSITIVE_INFINITY;
  private at = 0;
  private expansions = 0;

  constructor(private readonly script: string) {
    const language = /^\s*#!(.*)/.exec(script)?.[1];
    if (language !== undefined && !/\b(ba|a|da|m?k|z)?sh\b/.test(language)) this.doubt();
  }

  /** Reads commands up to the end, or through the ")" that closes them. */
  list(isNested: boolean, documents: HereDocument[], isArray = false): Command[] {
    const first = this.commands.length;
    const level: Level = { command: this.begin(), cases: [], inTest: false };
    while (this.at < this.script.length) {
      if (this.take(/[ \t]+|\\\n/y)) continue;
      if (this.take(/#/y)) {
        if (level.inTest) this.doubt();
        this.skip(/[^\n]*/y, "a comment");
      } else if (this.take(/\n/y)) {
        for (const document of documents.splice(0)) this.hereDocument(document);
        if (!level.inTest && level.command.words.length > 0) level.command = this.begin();
      } else if (level.inTest) {
        if (this.sees(/[<>]\(/y) || !this.take(/[()<>&|;]/y)) this.addWord(level, documents, false);
      } else if (level.cases.at(-1) === "pattern" && this.sees(/[()|]/y)) {
        if (this.take(/./y) === ")") level.cases.splice(-1, 1, "body");
        level.command = this.begin();
      } else if (this.take(/\)/y)) {
        if (isNested) break;
      } else if (!this.operator(level, documents)) {
        this.addWord(level, documents, isArray);
      }
    }
    return this.commands.slice(first);
  }

  private operator(level: Level, documents: HereDocument[]): boolean {
    if (this.sees(/[<>]\(/y)) return false;
    const redirection = this.take(/\d*(<<<|<<-?|[<>]&|>[>|]|<>|[<>](?!\())|&>>?/y)?.replace(/^\d+/, "");
    if (redirection) {
      this.take(/([ \t]|\\\n)*/y);
      if (redirection === "<<" || redirection === "<<-") documents.push(this.marker(redirection === "<<-"));
      else level.command.redirections.push({ operator: redirection, target: this.word(documents) });
      return true;
    }
    const operator = this.take(/;;&?|;&?|&&?|\|[|&]?|\(/y);
    if (!operator) return false;
    if (operator === "(" && this.sees(/\(/y)) this.expansion("(", ")", false);
    else if (operator === "(") this.list(true, documents);
    else if (/^;./.test(operator) && level.cases.length > 0) level.cases.splice(-1, 1, "pattern");
    level.command = this.begin(/^\|&?$/.test(operator) ? level.command : undefined);
    return true;
  }

  private addWord(level: Level, documents: HereDocument[], isArray: boolean): void {
    const { command, cases } = level;
    const start = this.at;
    const mayAssign = !level.inTest && cases.at(-1) !== "pattern" && command.words.every(isAssignment);
    const word = this.word(documents, isArray ? /\[/y : mayAssign ? /[A-Za-z_]\w*\[/y : undefined);
    const raw = this.script.slice(start, this.at).replaceAll("\\\n", "");
    const isFirst = command.words.length === 0 && !isArray;
    if (level.inTest) level.inTest = raw !== "]]";
    else if (cases.at(-1) === "subject") {
      if (raw === "in" && command.words.length !== 1) {
        cases.splice(-1, 1, "pattern");
        level.command = this.begin();
        return;
      }
    } else if (isFirst && raw === "esac") cases.pop();
    else if (cases.at(-1) !== "pattern" && (isFirst || (raw === "{" && command.words[0]?.[0] === "function"))) {
      if (keywords.has(raw)) {
        if (!isFirst) level.command = this.begin();
        return;
      }
      if (raw === "case") cases.push("subject");
      level.inTest = raw === "[[";
    } else if (raw === "case" && !isArray && this.sees(/\s+\S+\s+in\s/y)) this.doubt();
    command.words.push(word);
  }

  /** `subscript` matches the start of a word whose brackets may hold spaces and operators. */
  private word(documents: HereDocument[], subscript?: RegExp): Word {
    const word: Word = [];
    const start = this.at;
    const opening = subscript && this.take(subscript);
    let brackets = opening ? 1 : 0;
    if (opening) append(word, opening);
    while (this.at < this.script.length) {
      if (this.take(/[<>]\(/y)) word.push({ commands: this.substitution(), isPipe: true });
      else if (this.at > start && this.sees(/(?<=[=?*+@]|\S!)\(/y)) {
        this.at++;
        const commands = this.list(true, documents, true);
        word.push(...commands.flatMap(({ words }) => words.map((inner) => ({ commands: [echoOf(inner)] }))));
      } else if (this.sees(/[ \t\n;&|<>()]/y) && brackets === 0) break;
      else if (this.take(/'/y)) this.singleQuoted(word);
      else if (this.take(/"/y)) this.doubleQuoted(word);
      else if (this.take(/\$'/y)) this.escaped(word);
      else if (!this.special(word, "code")) {
        const character = this.script[this.at++] as string;
        // Only bash keeps reading here, and only if an assignment follows.
        if (brackets > 0 && /[\n#<()]/.test(character)) this.doubt();
        if (brackets > 0) brackets += character === "[" ? 1 : character === "]" ? -1 : 0;
        append(word, character);
      }
    }
    return word;
  }

  private singleQuoted(word: Word): void {
    while (this.at < this.script.length && !this.take(/'/y)) {
      if (this.take(/\0/y)) word.push(this.note("'"));
      else append(word, this.script[this.at++] as string);
    }
  }

  private doubleQuoted(word: Word): void {
    while (this.at < this.script.length && !this.take(/"/y))
      if (!this.special(word, '"')) append(word, this.script[this.at++] as string);
  }

  private escaped(word: Word): void {
    const text = this.skip(/(\\.|[^'\\])*'?/sy, "$'…'");
    // A shell without $'…' ends the text at an escaped quote.
    if (/\\'./s.test(text)) this.doubt();
    append(word, text.slice(0, -1));
  }

  /** Reads what has a meaning both outside quotes and within double ones. */
  private special(word: Word, place: "code" | '"'): boolean {
    if (this.sees(/[$\\](\\\n)*\0|\$\$\0/y)) {
      throw new ChangeoverError(`Value ${this.places.length + 1} of this sh template follows a $ or a backslash.`, {
        fix: "Put that character in single quotes.",
      });
    }
    if (this.sees(/\$\\\n/y)) this.doubt();
    const start = this.at;
    if (this.take(/\0/y)) {
      // An empty list leaves nothing in its gap, and the # then starts a comment.
      if (place === "code" && word.every((part) => typeof part === "number") && this.sees(/\0*#/y)) this.doubt();
      word.push(this.note(place));
    } else if (this.take(/\\./sy)) append(word, this.script.slice(start + 1, this.at).replace("\n", ""));
    else if (this.take(/`/y)) {
      this.skip(/(\\.|[^`\\])*`?/sy, "backquotes");
      word.push({});
    } else if (this.take(/\$\((?!\()/y)) word.push({ commands: this.substitution() });
    else if (this.take(/\$[({[]/y)) {
      const open = this.script[this.at - 1] as "(" | "{" | "[";
      const variable = open === "{" ? this.take(/\w+|[@*]/y) : undefined;
      this.expansion(open, { "(": ")", "{": "}", "[": "]" }[open], place === '"');
      word.push({ variable });
    } else if (this.take(/\$([A-Za-z_]\w*|[\d@*#?$!-])/y))
      word.push({ variable: this.script.slice(start + 1, this.at) });
    else return false;
    return true;
  }

  private substitution(): Command[] {
    const documents: HereDocument[] = [];
    const commands = this.list(true, documents);
    if (documents.length > 0) this.doubt();
    return commands;
  }

  /** Reads through the end of `${…}` or of arithmetic. */
  private expansion(open: string, close: string, inQuotes: boolean): void {
    this.expansions++;
    for (let depth = 1; depth > 0 && this.at < this.script.length; ) {
      if (this.sees(/\$?'|#/y) && (open !== "{" || (inQuotes && !this.sees(/#/y)))) {
        // Shells disagree on whether this quote counts, and in "((" a # may start a comment. That of 16#ff does not.
        if (!/\w#/.test(this.script.slice(this.at - 1, this.at + 1))) this.doubt();
        this.at++;
      } else if (this.take(/'/y)) this.singleQuoted([]);
      else if (this.take(/"/y)) this.doubleQuoted([]);
      else if (this.take(/\$'/y)) this.escaped([]);
      else if (!this.special([], inQuotes ? '"' : "code")) {
        const character = this.script[this.at++];
        if (character === close) depth--;
        else if (character === open && open !== "{") depth++;
        // These were subshells and not arithmetic.
        if (character === ")" && open === "(" && depth === 1 && !this.sees(/\)/y)) this.doubt();
      }
    }
    this.expansions--;
  }

  private marker(stripsTabs: boolean): HereDocument {
    const raw = this.skip(/(\\.|'[^']*'|"(\\.|[^"\\])*"|[^ \t\n;&|<>()'"\\])*/sy, "a here-document");
    if (!/^(\\?[\w.-]|'[^'\n]*'|"[^"\\\n]*")+$/.test(raw)) this.doubt();
    const marker = raw.replace(/\\(.)|'([^']*)'|"([^"]*)"/gs, "$1$2$3");
    return { marker, stripsTabs, quoted: marker !== raw };
  }

  private hereDocument({ marker, stripsTabs, quoted }: HereDocument): void {
    while (this.at < this.script.length) {
      const lines = this.skip(quoted ? /[^\n]*\n?/y : /(\\.|\\$|[^\n\\])*\n?/sy, "a here-document");
      const line = lines.replace(/\n$/, "").replace(stripsTabs ? /^\t+/ : /^/, "");
      if (line === marker) return;
      // bash alone takes these for the end.
      if (line.replaceAll("\\\n", "") === marker || (line.startsWith(marker) && line.includes(")"))) this.doubt();
    }
  }

  private begin(after?: Command): Command {
    const command: Command = { words: [], redirections: [], after };
    this.commands.push(command);
    return command;
  }

  private note(place: Place): number {
    return this.places.push(this.expansions > 0 ? "an expansion" : place) - 1;
  }

  private doubt(): void {
    this.unsureFrom = Math.min(this.unsureFrom, this.places.length);
  }

  private sees(pattern: RegExp): boolean {
    pattern.lastIndex = this.at;
    return pattern.test(this.script);
  }

  private take(pattern: RegExp): string | undefined {
    if (!this.sees(pattern)) return undefined;
    const text = this.script.slice(this.at, pattern.lastIndex);
    this.at = pattern.lastIndex;
    // An operator may go on after a line's end or an empty list.
    if (/^(<<?|\(|;)$/.test(text) && this.sees(/(\\\n|\0)+[<(;]/y)) this.doubt();
    return text;
  }

  /** Passes over text whose gaps are all in one place. */
  private skip(pattern: RegExp, place: Place): string {
    const text = this.take(pattern) ?? "";
    for (const character of text) if (character === gap) this.places.push(place);
    return text;
  }
}

function append(word: Word, text: string): void {
  if (typeof word.at(-1) === "string") word[word.length - 1] += text;
  else word.push(text);
}

/** An item of an array passes its text on to the variable, as a command that prints it would. */
function echoOf(word: Word): Command {
  return { words: [["echo"], word], redirections: [], after: undefined };
}
