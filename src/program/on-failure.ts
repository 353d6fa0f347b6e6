import type { Json } from "../core/data";
import type { StoredStep } from "../core/records";
import { definitionOf } from "../steps/action";
import { misuse } from "../steps/misuse";
import type { OnFailure } from "../steps/options";
import { toData } from "../steps/values";
import { here } from "../system/location";

/** Gives a step's `onFailure` action, if its arguments are known by then. No step waits for them. */
export type Diagnosis = () => StoredStep["onFailure"];

/** Takes `onFailure` out of a step's options. Options that are no object are left for their own check to refuse. */
export function splitOnFailure<Options extends OnFailure>(
  name: string,
  options: Options | undefined,
): { limits: Omit<Options, "onFailure"> | undefined; diagnosis: Diagnosis } {
  if (!options || !Object.hasOwn(options, "onFailure")) return { limits: options, diagnosis: () => undefined };
  const { onFailure: action, ...limits } = options;
  if (action === undefined) return { limits, diagnosis: () => undefined };
  if (!definitionOf(action?.kind))
    throw misuse(
      `The onFailure of step "${name}" is not an action.`,
      'Give one such as ssh.run(host, "journalctl -n 50").',
    );
  let args: Json | undefined;
  const note = (known: Json): void => {
    args = known;
  };
  void toData(action.args, { what: `The onFailure of step "${name}"`, where: here(), resources: "properties" }).then(
    note,
  );
  return { limits, diagnosis: () => (args === undefined ? undefined : { kind: action.kind, args }) };
}
