import { ChangeoverError } from "../core/errors";

/** Reads `--arg NAME=VALUE` and `--arg-env NAME=VARIABLE`. No error repeats a value, which may be secret. */
export function argsFrom(direct: string[] = [], fromEnv: string[] = []): Record<string, string> {
  const split = (pair: string, usage: string): [string, string] => {
    const at = pair.indexOf("=");
    if (at < 1) throw new ChangeoverError("An argument has no name, or no value.", { fix: `Write ${usage}.` });
    return [pair.slice(0, at), pair.slice(at + 1)];
  };
  const pairs = direct.map((pair) => split(pair, "--arg NAME=VALUE"));
  for (const [name, variable] of fromEnv.map((pair) => split(pair, "--arg-env NAME=VARIABLE"))) {
    const value = process.env[variable];
    if (typeof value !== "string") {
      throw new ChangeoverError(`The environment variable for argument "${name}" is not set.`, {
        fix: "Export it, and give --arg-env its name, not its value.",
      });
    }
    pairs.push([name, value]);
  }
  const twice = pairs.find(([name], index) => pairs.findIndex(([other]) => other === name) < index);
  if (twice) throw new ChangeoverError(`Argument "${twice[0]}" is given twice.`, { fix: "Give it once." });
  return Object.fromEntries(pairs);
}
