// A workflow's arguments: how they are declared, and how those that a person gives are checked.
import { mapValues, own, secretKey } from "../data";
import { ChangeoverError } from "../errors";
import type { Values } from "./notes";

export interface ArgTypes {
  string: string;
  number: number;
  boolean: boolean;
}

export type WorkflowArg = {
  [Type in keyof ArgTypes]: {
    type: Type;
    /** Without one, the argument must be given. */
    default?: ArgTypes[Type];
    /** Masks the value in all output. */
    secret?: boolean;
    description?: string;
  };
}[keyof ArgTypes];

export type Given = Record<string, string | number | boolean>;

const wanted = { string: "text", number: "a number", boolean: "true or false" };

export function isOfType(type: keyof ArgTypes, value: unknown): boolean {
  return typeof value === type && (type !== "number" || Number.isFinite(value));
}

const numeral = /^[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?$/i;

/** Whether a number is all that was given. Beyond the safe integers, its neighbours round to it too. */
function isExact(given: unknown, number: number): boolean {
  const digits = (text: string): string => text.replace(/e.*|\D/gi, "").replace(/^0+|0+$/g, "");
  return Math.abs(number) <= Number.MAX_SAFE_INTEGER && digits(String(given)) === digits(String(number));
}

/** Text is read as the declared type, since a command line has nothing else. */
function typed(type: keyof ArgTypes, value: unknown): unknown {
  if (typeof value !== "string") return value;
  if (type === "number") return numeral.test(value) ? Number(value) : value;
  return type === "boolean" && /^(true|false)$/.test(value) ? value === "true" : value;
}

function usage(declared: Record<string, WorkflowArg>): string {
  const lines = Object.entries(declared).map(([name, { type, default: fallback, secret, description }]) => {
    const shown = secret ? "optional" : `${JSON.stringify(fallback)} by default`;
    return `  --arg ${name}=${type.toUpperCase()} (${fallback === undefined ? "required" : shown})${description ? `: ${description}` : ""}`;
  });
  return lines.length > 0 ? ["It takes:", ...lines].join("\n") : "It takes no arguments.";
}

/** Every declared argument, with secret ones marked. */
export function checkArgs(workflow: string, declared: Record<string, WorkflowArg>, given: Given): Values {
  const refusal = (message: string): ChangeoverError =>
    new ChangeoverError(`Workflow "${workflow}" ${message}.`, { fix: usage(declared) });
  const stranger = Object.keys(given).find((name) => !own(declared, name));
  if (stranger !== undefined) throw refusal(`has no argument "${stranger}"`);
  return mapValues(declared, ({ type, default: fallback, secret }, name) => {
    const value = typed(type, own(given, name) ?? fallback) as Given[string] | undefined;
    if (value === undefined) throw refusal(`needs the argument "${name}"`);
    if (!isOfType(type, value))
      throw refusal(`needs ${wanted[type]} as "${name}"${secret ? "" : `, and was given ${JSON.stringify(value)}`}`);
    if (typeof value === "number" && !isExact(own(given, name) ?? value, value)) {
      throw new ChangeoverError(`Workflow "${workflow}" was given more digits as "${name}" than a number holds.`, {
        fix: 'Round it. If it is an ID, declare the argument with type: "string".',
      });
    }
    return secret ? { [secretKey]: value } : value;
  });
}
