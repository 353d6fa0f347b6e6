import * as pulumi from "@pulumi/pulumi";
import { ChangeoverError } from "../core/errors";
import { quote } from "../system/shell";
import { check, isPending } from "./arguments";
import { word } from "./script";
import { outlineOf, type Place } from "./sh-places";
import { refuseEvaluated } from "./sh-uses";

type Word = string | number | boolean;
type PendingWord = pulumi.Input<Word>;

/** What `sh` has made. Its values are quoted already, so it may be handed to `bash -c` or `ssh` in another template. */
const scripts = new Set<string>();

/**
 * A script in which each interpolated value is quoted, so that it stays text: sh`rm -r ${path}`.
 * It refuses a value that the script would run all the same, as with `eval` or in arithmetic.
 * A list becomes several words. With an Output in it, the script is an Output, and secret if that is.
 */
export function sh(parts: TemplateStringsArray, ...values: (Word | readonly Word[])[]): string;
export function sh(
  parts: TemplateStringsArray,
  ...values: (PendingWord | pulumi.Input<readonly PendingWord[]>)[]
): pulumi.Output<string>;
export function sh(parts: TemplateStringsArray, ...values: unknown[]): string | pulumi.Output<string> {
  if (!Array.isArray(parts?.raw)) {
    throw new ChangeoverError("sh is a template tag, not a function.", { fix: "Write sh`…`, with no parentheses." });
  }
  // JavaScript leaves a part undefined when it has an escape such as sed's \1.
  const texts = parts.raw.map((raw, index) => parts[index] ?? raw.replace(/\\([\\`$])/g, "$1"));
  const outline = outlineOf(texts);
  const { places } = outline;
  const render = (known: unknown[]): string => {
    refuseEvaluated(outline, texts.join("\0"), known.map(wordsOf), scripts);
    const script = texts.reduce((start, text, index) => start + insert(known[index - 1], places[index - 1]) + text);
    // In a script with no newline, a value's carriage returns would be taken for line ends.
    const whole = script.includes("\r") ? `${script}\n` : script;
    scripts.add(whole);
    return whole;
  };
  for (const [index, place] of places.entries()) {
    checkValue(values[index], index);
    if (place === "code" || place === "'" || place === '"') continue;
    throw new ChangeoverError(`Value ${index + 1} of this sh template is inside ${place}, where it cannot be quoted.`, {
      fix: "Assign it to a shell variable first, and use that. To make a file, use ssh.write.",
    });
  }
  if (!values.flat().some(isPending)) return render(values);
  return pulumi.output(values).apply((known) => {
    known.forEach(checkValue);
    return render(known);
  });
}

function checkValue(value: unknown, index: number): void {
  for (const item of [value].flat()) check(word, item, `Value ${index + 1} of this sh template`);
}

function wordsOf(value: unknown): string[] {
  return [value].flat().map(String);
}

function insert(value: unknown, place: Place | undefined): string {
  const words = wordsOf(value);
  // Scripts lose their Windows line ends before they run, and a value must not.
  const literal = (text: string): string => quote(text).replaceAll("\r\n", "\r''\n");
  return place === "code" ? words.map(literal).join(" ") : `${place}${literal(words.join(" "))}${place}`;
}
