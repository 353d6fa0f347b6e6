// What a plan rests on. Saved plans and workflows apply a plan only while this is the same. It does not depend on the
// folder, the machine or the time. Secrets go into it, so it is only ever stored encrypted.
import { canonical } from "../../core/data";
import type { Stored } from "../../core/stack/stored";
import { isChange } from "../../core/stack/update";
import { isBookkeeping, isProvider } from "../../core/stack/urn";
import { blinded, plain } from "../../core/stack/values";
import { recordOf, stateOf } from "../../core/state";
import { digest } from "../../format/fingerprint";
import type { Project } from "../../pulumi/project";
import type { PreparedPlan } from "../stack-driver";
import { outputsIn } from "../status";
import { programTextOf } from "./program-text";

/** The parts that can be known without running the program or asking a provider. */
export interface Groundwork {
  stack: string;
  code: string;
  data: string;
}

export interface PlanIdentity extends Groundwork {
  config: string;
  watched: string;
  /** All that the program declares, and what the plan would do about it. */
  changes: string;
}

const sorted = (items: unknown[]): string[] => items.map(canonical).sort();

export function groundworkOf({ checkpoint, state }: Stored, project: Project): Groundwork {
  const resources = checkpoint.resources
    .filter(({ urn }) => !isBookkeeping(urn))
    .map(({ urn, id, inputs = {}, outputs = {}, protect }) => [urn, id, plain(inputs), plain(outputs), protect]);
  const generations = state.generations.map((generation) => {
    const { id, slot, seal } = generation;
    return [id, stateOf(state, generation), recordOf(state, slot)?.switching, seal?.fingerprint, seal?.steps];
  });
  const { code, data } = programTextOf(project);
  return {
    stack: digest([sorted(resources), sorted(generations), plain(outputsIn(checkpoint)), state.ledger.params]),
    code: digest(code),
    data: digest(data),
  };
}

function changesIn({ plan, preview, goal }: PreparedPlan): unknown {
  // The inputs of a resource that does not change are the stack's, or differ to no effect.
  const resources = [...preview.registrations.values()]
    .filter(({ urn }) => !isBookkeeping(urn) && preview.steps.get(urn)?.some(isChange))
    // A provider's credentials may be new in each run.
    .map(({ urn, inputs, trigger, ignored }) => [urn, isProvider(urn) ? blinded(inputs) : inputs, trigger, ignored]);
  const builds = preview.builds.map(({ slot, seal: { fingerprint, steps, outputs, host, login, shown = {} } }) => {
    const values = Object.entries(shown).map(([path, value]) => [path, [value].flat()[0]]);
    return [slot, fingerprint, steps, outputs, host, login, sorted(values)];
  });
  // The order of a fleet's moves follows from its members' health, which `preview` does not probe.
  const options = goal.units.map(({ slots: _, moves: __, ...unit }) => ({ ...unit, linked: [], fields: [] }));
  const moves = [...plan.units.map(({ why: _, ...change }) => change), ...plan.resources, ...plan.cleanup];
  return [...[resources, builds, options, moves].map(sorted), preview.outputs, goal.params];
}

export function identityOf(groundwork: Groundwork, prepared: PreparedPlan): PlanIdentity {
  return {
    ...groundwork,
    config: digest(prepared.preview.config),
    watched: digest(prepared.goal.watched),
    changes: digest(changesIn(prepared)),
  };
}

const subjects: Record<keyof PlanIdentity, string> = {
  stack: "the stack has changed",
  code: "the program has been edited",
  data: "a file that the program reads has changed",
  config: "the configuration has changed",
  watched: "a watched value has moved",
  changes: "what the program declares, or what it would take to apply that, has changed",
};

/** The first way in which `today` is not what a plan was made on, such as "the stack has changed". */
export function departure(planned: PlanIdentity, today: Partial<PlanIdentity>): string | undefined {
  const parts = Object.keys(subjects) as (keyof PlanIdentity)[];
  const part = parts.find((each) => today[each] !== undefined && today[each] !== planned[each]);
  return part && subjects[part];
}
