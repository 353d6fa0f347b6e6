// Stops a pass before it changes a generation that the plan said would stay as it is.
import { canonical } from "../../core/data";
import { ChangeoverError } from "../../core/errors";
import { explain } from "../../core/explain";
import type { Seal } from "../../core/records";
import { generationTypeOf, isBookkeeping, isProvider, nameOf } from "../../core/stack/urn";
import { isPartlyUnknown } from "../../core/stack/values";
import type { Registration } from "../../pulumi/registration";
import type { Scope } from "./scope";

export class Guard {
  constructor(
    private readonly built: Scope["built"],
    private readonly planned: Map<string, Registration>,
  ) {}

  /** Called before the engine hears of a resource. */
  check({ urn, managed, inputs, where }: Registration): void {
    const build = this.built.get(generationTypeOf(urn) ?? "");
    if (!build || build.mode === "create" || !managed || isProvider(urn)) return;
    const before = this.planned.get(urn)?.inputs;
    if (!before && build.mode !== "update") throw surprise(build.id, `${nameOf(urn)} added`, where);
    for (const key of before ? Object.keys({ ...before, ...inputs }) : []) {
      const expected = before?.[key] ?? null;
      if (!isPartlyUnknown(expected) && canonical(expected) !== canonical(inputs[key]))
        throw surprise(build.id, `${nameOf(urn)}.${key} changed`, where);
    }
  }

  /** Called before a generation is sealed again: by then, all its resources have been declared. */
  checkComplete(id: string, registered: Map<string, Registration>): void {
    const [type, build] = [...this.built].find(([, build]) => build.id === id) ?? [];
    if (build?.mode === "create" || build?.mode === "update") return;
    const missing = [...this.planned.values()].find(
      ({ urn, managed }) => managed && generationTypeOf(urn) === type && !isBookkeeping(urn) && !registered.has(urn),
    );
    if (missing) throw surprise(id, `${nameOf(missing.urn)} removed`, missing.where);
  }
}

export function checkUnchanged(id: string, stored: Seal, current: Seal): void {
  const [difference] = explain(stored.fingerprint, current.fingerprint);
  if (difference) throw surprise(id, difference, undefined);
}

function surprise(id: string, difference: string, where: string | undefined): ChangeoverError {
  return new ChangeoverError(`${id} is not what it was in the plan (${difference}), so it was left as it is.`, {
    fix: "Run again. If the value differs each time that the program runs, make it stable, or list it in ignoreChanges.",
    where,
  });
}
