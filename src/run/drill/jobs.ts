// What a drill's worker does: one command, on the drill's stack and under its guard.
import { bare } from "../../actions/arguments";
import type { Json } from "../../core/data";
import type { Claims } from "../../core/drill/claims";
import type { DrillDirective } from "../../core/drill/directive";
import { urlFrom, urlPattern } from "../../core/drill/url";
import { ChangeoverError } from "../../core/errors";
import type { Preview } from "../../core/planning/request";
import type { StoredResource } from "../../core/stack/checkpoint";
import { mainStep } from "../../core/stack/update";
import { generationType, generationTypeOf, isBookkeeping, isProvider, nameOf, typeOf } from "../../core/stack/urn";
import { plain } from "../../core/stack/values";
import { readStack } from "../../format/stack";
import { promote } from "../commands/candidates";
import { destroy } from "../commands/destroy";
import { rollback } from "../commands/rollback";
import { requestFor, unlockedDriver, up } from "../commands/up";
import type { Context } from "../context";
import type { Result } from "../events";
import type { RunOptions } from "../options";
import { type DrillGuard, refusal } from "./guard";
import type { DrillPlan } from "./types";

export interface Job {
  name: keyof typeof jobs;
  options: Omit<RunOptions, "signal" | "onEvent" | "approve">;
  directive: DrillDirective;
  claims: Claims;
  allowed: string[];
  url: string | undefined;
  /** For a rollback. */
  units: string[];
}

export interface DrilledUnit {
  name: string;
  /** It is no fleet, and is updated in place: a balancer or a database, most often. */
  staysPut: boolean;
  keepsPrevious: boolean;
}

export interface Surveyed extends Pick<DrillPlan, "resources" | "unseen" | "url" | "warnings"> {
  units: DrilledUnit[];
}

export interface Ran {
  result: Result;
  retained: StoredResource[];
}

function resourcesIn({ steps, units }: Preview): DrillPlan["resources"] {
  const slots = units.flatMap((unit) => unit.slots);
  // By URN, so that a unit's resources stand together whichever the engine met first.
  return [...steps]
    .sort(([a], [b]) => a.localeCompare(b, "en", { numeric: true }))
    .flatMap(([urn, all]) => {
      const step = mainStep(all);
      if (step?.op !== "create" || !step.new?.custom || isBookkeeping(urn) || isProvider(urn)) return [];
      const { unit, member } = slots.find(({ slot }) => generationType(slot, 1) === generationTypeOf(urn)) ?? {};
      return [{ type: typeOf(urn), name: nameOf(urn), unit, member }];
    });
}

/** A drill that polled anyone else's servers would pass, whatever became of its own. */
function ownUrl({ isolation }: DrillGuard, pattern: string, outputs: Record<string, Json>): URL | undefined {
  const url = urlFrom(pattern, outputs, isolation.stack);
  if (!url || isolation.isOwn(bare(url.hostname))) return url;
  throw new ChangeoverError(
    `The host in ${pattern} is nothing that the drill makes, so polling it would prove nothing.`,
    {
      fix: "Export the address of the stack's own floating IP or balancer, and give that output's name as --url.",
    },
  );
}

async function survey(context: Context, guard: DrillGuard, job: Job): Promise<Surveyed> {
  const driver = await unlockedDriver(context, () => context.stack.export());
  const { state } = await driver.read();
  const { plan, preview } = await driver.prepare(state, requestFor(driver, state, false));
  // The children of a remote component, and default providers, show only in the engine's steps.
  for (const [urn, steps] of preview.steps) {
    const step = mainStep(steps);
    if (preview.registrations.has(urn) || !step?.new?.custom) continue;
    const empty = { ignored: [], replaceWith: [], needs: [], reads: {} };
    guard.judge({ ...empty, urn, kind: "custom", inputs: step.new.inputs ?? {}, imports: step.op === "import" });
  }
  if (guard.objections.length > 0) throw refusal(guard.objections);
  const url = urlPattern(job.url, Object.keys(guard.outputs));
  ownUrl(guard, url, guard.outputs);
  return {
    units: preview.units.map(({ name, members, inPlace, keepPrevious }) => ({
      name,
      staysPut: members === undefined && inPlace.length > 0,
      keepsPrevious: keepPrevious > 0 && inPlace.length === 0,
    })),
    resources: resourcesIn(preview),
    unseen: [...guard.unseen],
    url,
    warnings: plan.warnings,
  };
}

async function ran(guard: DrillGuard, running: Promise<Result>): Promise<Ran> {
  return { result: await running, retained: [...guard.retained.values()] };
}

/** The first deployment, and the URL that it answers at. */
async function deploy(context: Context, guard: DrillGuard, job: Job): Promise<Ran & { url?: string | undefined }> {
  const deployed = await ran(guard, up(context));
  if (deployed.result.outcome !== "done") return deployed;
  const stored = readStack(await context.stack.export());
  guard.note(stored);
  const outputs = plain(stored.checkpoint.root?.outputs ?? {}) as Record<string, Json>;
  return { ...deployed, url: ownUrl(guard, job.url ?? "", outputs)?.href };
}

export const jobs = {
  survey,
  deploy,
  up: (context: Context, guard: DrillGuard): Promise<Ran> => ran(guard, up(context)),
  promote: (context: Context, guard: DrillGuard): Promise<Ran> => ran(guard, promote(context, [])),
  rollback: (context: Context, guard: DrillGuard, { units }: Job): Promise<Ran> => ran(guard, rollback(context, units)),
  destroy: (context: Context, guard: DrillGuard): Promise<Ran> => ran(guard, destroy(context, false)),
};
