// The file that `preview --out` writes and `up --plan` reads. Its format is versioned: see docs/ci.md.
import { readFileSync, writeFileSync } from "node:fs";
import * as path from "node:path";
import { legacyHookDecode } from "@exodus/bytes/encoding-lite.js";
import * as z from "zod/mini";
import { canonical } from "../../core/data";
import { ChangeoverError, messageOf } from "../../core/errors";
import { labelOf } from "../../core/stack/urn";
import { slotOf } from "../../core/state";
import { digest } from "../../format/fingerprint";
import { decrypt, encrypt } from "../../pulumi/config";
import { PulumiError } from "../../pulumi/errors";
import { maskedData } from "../../steps/masked-data";
import type { Context } from "../context";
import type { Plan } from "../events";
import type { RunOptions } from "../options";
import { departure, type PlanIdentity } from "./identity";

const kind = "changeover plan";
const version = 1;

/** The options that decide what a plan does, and so travel with it. */
const shaping = [
  "replace",
  "deleteData",
  "skipRetire",
  "assumeStopped",
  "target",
  "refresh",
  "onlyTriggered",
  "keepFailed",
];

const envelope = z.object({ kind: z.literal(kind), version: z.int() });
const fileSchema = z.object({
  project: z.string(),
  plan: z.looseObject({ stack: z.string() }),
  proof: z.object({ secure: z.string(), salt: z.optional(z.string()) }),
});

/** What the file holds encrypted. In the clear, a digest would let anyone test guesses at a secret. */
export interface SavedPlan {
  identity: PlanIdentity;
  options: RunOptions;
  /** A digest of the readable part, so that what was reviewed is what is applied. */
  readable: string;
}

const planAgain = "Make a new plan with `changeover preview --out FILE`, and review that.";

function shapingIn(options: RunOptions): [string, unknown][] {
  const isSet = (value: unknown): boolean => (Array.isArray(value) ? value.length > 0 : Boolean(value));
  return Object.entries(options).filter(([name, value]) =>
    name === "promote" ? value === false : shaping.includes(name) && isSet(value),
  );
}

export async function writePlan(context: Context, name: string, shown: Plan, identity: PlanIdentity): Promise<void> {
  const { stack, options } = context;
  const file = path.resolve(options.cwd ?? ".", name);
  const [project, plan] = [stack.project.name, maskedData(shown, context.redactor)];
  const saved: SavedPlan = {
    identity,
    options: Object.fromEntries(shapingIn(options)),
    readable: digest([project, plan]),
  };
  const proof = await encrypt(stack, JSON.stringify(saved));
  try {
    writeFileSync(file, `${JSON.stringify({ kind, version, project, plan, proof }, null, 2)}\n`);
  } catch (error) {
    throw new ChangeoverError(`The plan cannot be saved. ${messageOf(error)}`, {
      fix: "Name a file in a folder that exists and can be written.",
    });
  }
}

function parsed(file: string): z.infer<typeof fileSchema> {
  let content: unknown;
  try {
    content = JSON.parse(legacyHookDecode(readFileSync(file)));
  } catch (error) {
    if (!(error instanceof SyntaxError))
      throw new ChangeoverError(`The plan cannot be read. ${messageOf(error)}`, { code: "not-found", fix: planAgain });
  }
  const found = envelope.safeParse(content).data?.version;
  if (found !== undefined && found !== version) {
    throw new ChangeoverError(`${file} is a plan of version ${found}, and this changeover reads version ${version}.`, {
      fix: "Plan and apply with the same changeover.",
    });
  }
  if (found !== undefined && fileSchema.safeParse(content).success) return content as z.infer<typeof fileSchema>;
  throw new ChangeoverError(`${file} is not a whole plan from \`changeover preview --out\`.`, { fix: planAgain });
}

export async function readPlan({ stack, options }: Context, name: string): Promise<SavedPlan> {
  const file = path.resolve(options.cwd ?? ".", name);
  const { project, plan, proof } = parsed(file);
  // One stack may be spelt with its organization or without. The identity tells apart those of the same name.
  if (project !== stack.project.name || path.posix.basename(plan.stack) !== path.posix.basename(stack.name)) {
    throw new ChangeoverError(
      `${file} is a plan for stack ${plan.stack} of ${project}, and this is stack ${stack.name} of ${stack.project.name}.`,
      { fix: "Check --stack and the folder." },
    );
  }
  const text = await decrypt(stack, proof).catch((error) => {
    if (error instanceof PulumiError && /decrypt|base64|bad value/i.test(error.stderr) && error.kind === "other")
      return "{}";
    throw error;
  });
  const saved: SavedPlan = JSON.parse(text);
  if (saved.readable !== digest([project, plan]))
    throw new ChangeoverError(`${file} has been edited, or was made with another key than this stack's.`, {
      fix: planAgain,
    });
  const [other] =
    shapingIn(options).find(([key, value]) => canonical(value) !== canonical(Object(saved.options)[key])) ?? [];
  if (other === undefined) return saved;
  const flag = `--${other.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)}`;
  throw new ChangeoverError(`${flag} would change the saved plan, which is applied exactly as it was made.`, {
    fix: "Leave it out. A plan keeps the flags that `preview` was given.",
  });
}

export function refuseStale({ identity }: SavedPlan, today: Partial<PlanIdentity>): void {
  const reason = departure(identity, today);
  if (reason === undefined) return;
  throw new ChangeoverError(`The plan is stale: since it was made, ${reason}. Nothing was changed.`, {
    code: "plan-stale",
    fix: planAgain,
  });
}

/** Refuses a later plan of the same run that changes a unit or a resource which the `reviewed` one leaves alone. */
export function refuseWider(reviewed: Plan, later: Plan): void {
  const touchedBy = ({ units, resources }: Plan): Map<string, string> =>
    new Map([
      ...units
        .filter(({ action }) => action !== "same")
        .map(({ unit, member }): [string, string] => [slotOf(unit, member), slotOf(unit, member)]),
      ...resources.map(({ urn }): [string, string] => [urn, labelOf(urn)]),
    ]);
  const known = touchedBy(reviewed);
  const [, extra] = [...touchedBy(later)].find(([key]) => !known.has(key)) ?? [];
  if (extra === undefined) return;
  throw new ChangeoverError(`The run has found that ${extra} must change too, which the saved plan does not show.`, {
    code: "plan-stale",
    fix: planAgain,
  });
}
