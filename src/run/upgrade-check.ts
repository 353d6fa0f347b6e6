// Version 0.1.0, which wrote format 1, compiled programs with tsx. A function that Pulumi serializes is stored as its
// compiled text, so under the SDK's own compiler the same source looks changed, and would rebuild what holds it.
import { canonical, isRecord } from "../core/data";
import { ChangeoverError } from "../core/errors";
import type { EngineStep } from "../core/stack/update";
import { labelOf } from "../core/stack/urn";
import { formatOf } from "../format/decode";

/** The SDK begins each function that it serializes like this. */
const wrapperStart = /^function __\w+\(.*\) \{\n {2}return \(function\(\) \{\n {4}with\(\{/m;

/** The engine's events show an asset's text only if it is a serialized function. Its hash stands for the whole text. */
function functionsIn(value: unknown): string[] {
  if (typeof value === "string") return wrapperStart.test(value) ? [value] : [];
  if (Array.isArray(value)) return value.flatMap(functionsIn);
  if (!isRecord(value)) return [];
  if (typeof value.hash === "string" && typeof value.text === "string")
    return value.text === "<contents elided>" ? [] : [value.hash];
  return Object.values(value).flatMap(functionsIn);
}

function changesFunction(step: EngineStep): boolean {
  const [before, after] = [step.old?.inputs, step.new?.inputs];
  if (!before || !after || !["update", "replace", "create-replacement"].includes(step.op)) return false;
  // Events hide a provider that has captured a secret. It has changed if the engine says so, or if nothing else has.
  if (isRecord(before.__provider) && (step.diffs?.includes("__provider") || canonical(before) === canonical(after)))
    return true;
  const stored = functionsIn(before);
  return stored.length > 0 && functionsIn(after).some((text) => !stored.includes(text));
}

/** Stops the first run on a stack of format 1, if its preview changes a serialized function. `ledger` is the stored text. */
export function refuseRecompiledFunctions(ledger: unknown, steps: Map<string, EngineStep[]>): void {
  if (formatOf(ledger) !== 1) return;
  const changed = [...steps].filter(([, own]) => own.some(changesFunction)).map(([urn]) => labelOf(urn));
  if (changed.length === 0) return;
  throw new ChangeoverError(
    `This stack was last deployed by changeover 0.1.0, which compiled the program with tsx, and the plan would change the serialized functions of ${changed.join(", ")}. Nothing was changed.`,
    {
      code: "plan-refused",
      fix:
        "Run `npm install tsx`, and in Pulumi.yaml set the runtime options `typescript: false` and `nodeargs: --import tsx`. " +
        "If you have edited such a function, run `up` once without that edit.",
    },
  );
}
