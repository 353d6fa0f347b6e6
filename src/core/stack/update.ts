// What the program and the engine say during one update or preview.
import { type Json, own, stringsIn } from "../data";

/** A resource as the program declared it. */
export interface Registration {
  urn: string;
  /** `remote`: a provider builds its children. `read`: it is the result of a `.get()`. */
  kind: "custom" | "remote" | "component" | "read";
  /** Its inputs, without the `ignored` ones. An asset in them has a digest of its content. */
  inputs: Record<string, Json>;
  /** The properties that `ignoreChanges` names, in whole or in part. */
  ignored: string[];
  trigger?: Json | undefined;
  replaceWith: string[];
  /** It has the option `import`. */
  imports?: boolean | undefined;
  /** What it depends on, its parent and provider included. */
  needs: string[];
  /** By property: the resources whose outputs it was made from. */
  reads: Record<string, string[]>;
  /** It was declared in an `apply` on a unit's outputs, so no property says that it reads them. */
  inApply?: boolean | undefined;
  /** "index.ts:12" */
  where?: string | undefined;
  /** Set once the engine has answered. The outputs are those that the program was given. */
  answer?: { id: string; outputs: Record<string, Json> } | undefined;
}

export function isProvided({ kind }: Registration): boolean {
  return kind === "custom" || kind === "remote";
}

export interface StepState {
  urn: string;
  id?: string;
  custom?: boolean;
  provider?: string;
  retainOnDelete?: boolean;
  /** With each secret as "[secret]". */
  inputs?: Record<string, Json> | null;
  outputs?: Record<string, Json> | null;
}

export interface EngineStep {
  op: string;
  urn: string;
  type: string;
  old?: StepState | null;
  new?: StepState | null;
  diffs?: string[] | null;
  keys?: string[] | null;
  detailedDiff?: Record<string, unknown> | null;
}

/** All that one update or preview has seen so far, by URN. */
export interface Exchange {
  /** In the order of the engine's events, without refreshes. */
  readonly steps: Map<string, EngineStep[]>;
  readonly registrations: Map<string, Registration>;
}

/** The step that says what happens to a resource. A replacement has three, and an old copy one of its own. */
export function mainStep(steps: EngineStep[] | undefined): EngineStep | undefined {
  const among = (...ops: string[]): EngineStep | undefined => steps?.find(({ op }) => ops.includes(op));
  return among("replace") ?? among("create", "update", "import", "same", "read", "delete", "discard") ?? steps?.[0];
}

export function isChange(step: EngineStep | undefined): boolean {
  return step !== undefined && step.op !== "same" && step.op !== "read";
}

export function deletesFirst(steps: EngineStep[]): boolean {
  return steps[0]?.op === "delete-replaced" && steps.some(({ op }) => op === "create-replacement");
}

export function propertiesOf(step: EngineStep): string[] {
  const { diffs, keys, detailedDiff } = step;
  const paths = [...(keys ?? []), ...(diffs?.length ? diffs : Object.keys(detailedDiff ?? {}))];
  // A path into a secret object would show its keys.
  const holdsSecret = (property: string): boolean =>
    [step.old, step.new].some((state) => stringsIn(own(state?.inputs ?? {}, property)).includes("[secret]"));
  const shown = paths.map((path) => (holdsSecret(topProperty(path)) ? topProperty(path) : path));
  return [...new Set(shown)].filter((key) => !key.startsWith("__"));
}

/** The property that a path such as `tags.Name` or `["a.b"][0]` is within. */
export function topProperty(path: string): string {
  const match = /^(?:\["(.*?)"\]|[^.[]*)/.exec(path);
  return match?.[1] ?? match?.[0] ?? path;
}
