// What a seal says of its generation for people: how to log in to it, and the values that it was built from.
import { isRecord, type Json, secretKey } from "../core/data";
import { formatDuration } from "../core/duration";
import type { Timing } from "../core/records";
import { childPath } from "../format/fingerprint";
import { definitionOf, isFunctionCall } from "../steps/action";
import { holdsSecrets } from "../steps/files";
import type { Redactor } from "../steps/redact";
import { addShown, type ShownValues } from "../steps/shown-values";
import { connectionOf } from "./todays-credentials";

interface DeclaredStep {
  phase: string;
  name: string;
  kind: string;
  args: Json | Promise<Json>;
  timing: Timing;
  optional?: boolean | undefined;
  secret?: boolean | undefined;
}

/**
 * The connection of a generation that has no `gen.host`. Steps may log in to other machines too, so the first whose host
 * is among the generation's `own` values counts, and else that of the first provision or verify step.
 */
export async function loginOf(steps: DeclaredStep[], own: () => Promise<string[]>): Promise<Json | undefined> {
  let first: Json | undefined;
  for (const { phase, kind, args: pending } of steps) {
    const args = await pending;
    const host = connectionOf({ kind, args })?.host;
    if (host === undefined || !isRecord(args)) continue;
    const { connection } = args;
    if ((await own()).includes(host)) return connection;
    if (phase === "provision" || phase === "verify") first ??= connection;
  }
  return first;
}

/** A seal is written with every checkpoint, so it keeps only this many characters of text. */
const room = 64_000;

/** The arguments as the user wrote them: a built-in action's options stand beside the others. */
function argumentsOf(kind: string, args: Json): Json {
  if (!kind.startsWith("changeover:") || isFunctionCall({ kind }) || !isRecord(args) || secretKey in args) return args;
  const { options, secret: _, ...rest } = args;
  const all =
    isRecord(options) && !(secretKey in options) ? { ...rest, ...options } : { ...rest, options: options ?? null };
  const { script, path, content } = rest;
  const isPrivate = typeof path === "string" && typeof content === "string" && holdsSecrets(path, () => content);
  return {
    ...all,
    ...(typeof script === "string" && { script: script.replaceAll("\r\n", "\n") }),
    ...(isPrivate && { content: { [secretKey]: content } }),
  };
}

function limitsOf({ timing: { timeout, retries, interval, stableFor }, optional }: DeclaredStep): string {
  return [
    `timeout ${formatDuration(timeout)}`,
    retries > 0 && `every ${formatDuration(interval)}`,
    retries > 0 && retries < 1000 && `${retries} retries`,
    stableFor > 0 && `stable for ${formatDuration(stableFor)}`,
    optional && "optional",
  ]
    .filter(Boolean)
    .join(", ");
}

/** A preview stores nothing, so it keeps every text. */
export async function shownValuesOf(
  inputs: Json,
  steps: DeclaredStep[],
  redactor: Redactor,
  isPreview: boolean,
): Promise<ShownValues> {
  const shown: ShownValues = {};
  addShown(shown, "inputs", inputs, redactor);
  for (const step of steps) {
    const { phase, name, kind, secret } = step;
    const path = childPath(phase, name);
    const source = definitionOf(kind)?.source;
    const args = argumentsOf(kind, await step.args);
    addShown(shown, `${path} action`, isFunctionCall(step) ? "call" : kind.replace(/^changeover:/, ""), redactor);
    addShown(shown, path, secret ? { [secretKey]: args } : args, redactor);
    if (source) addShown(shown, `${path} function`, String(source).replaceAll("\r\n", "\n"), redactor);
    addShown(shown, `${path} limits`, limitsOf(step), redactor);
  }
  const order = steps.filter(({ phase }) => phase === "provision").map(({ name }) => name);
  addShown(shown, "provision order", order, redactor);
  let left = isPreview ? Infinity : room;
  for (const entry of Object.values(shown).sort(([, a], [, b]) => (a?.length ?? 0) - (b?.length ?? 0))) {
    left -= entry[1]?.length ?? 0;
    if (left < 0) entry[1] = null;
  }
  return shown;
}
