import { slotOf } from "../core/state";
import type { PlannedStage } from "../core/strategy";
import type { Plan, ResourceChange, UnitChange } from "../run";
import { type Colors, printable } from "./draw";
import { drawDiff } from "./draw-diff";

/** "web 3 → 4: site/index.html changed" */
export function describeChange({ unit, member, action, from, to, why, waits }: UnitChange): string {
  const numbers = from !== undefined && to !== undefined && from !== to ? `${from} → ${to}` : (to ?? from);
  const notes: Partial<Record<UnitChange["action"], string>> = {
    create: "new",
    resume: "already built; check it again and switch",
    retry: "go on from the step that failed",
    update: "in place",
    adopt: "adopt the existing resources",
    return: "go back",
    remove: "retire and delete",
  };
  const later = waits && (waits === "later" ? "once promoted" : "wait to be promoted");
  const text = [waits && action === "resume" ? "already built" : notes[action], why.join(", "), later]
    .filter(Boolean)
    .join("; ");
  return `${slotOf(unit, member)} ${numbers}${text ? `: ${printable(text)}` : ""}`;
}

/** "web, stage 2 of 3: replace web[c], web[d]" */
export function describeStage({ unit, number, count, changes }: PlannedStage): string {
  const phrases = changes.map(({ action, members, percent }) => {
    const names = members.map((member) => slotOf(unit, member)).join(", ");
    if (action === "trial") return `try a new ${names} on ${percent}% of the traffic`;
    if (action === "drain") return `take ${names} out of service`;
    return action === "update" ? `update ${names} in place` : `${action} ${names}`;
  });
  return `${unit}, stage ${number} of ${count}: ${phrases.join("; ")}`;
}

/** Shortens digests and commits. */
function brief(value: string): string {
  return value.replace(/\b([\da-f]{12})[\da-f]{28,}\b/g, "$1");
}

export function drawPlan(plan: Plan, colors: Colors): string[] {
  const { bold, dim, green, yellow, red } = colors;
  const signs: Partial<Record<UnitChange["action"] | ResourceChange["action"], string>> = {
    create: green("+"),
    replace: yellow("±"),
    remove: red("-"),
    delete: red("-"),
    adopt: green("="),
    import: green("="),
  };
  const sign = (action: keyof typeof signs): string => signs[action] ?? yellow("~");
  const unchanged = plan.units.filter(({ action }) => action === "same").length;
  const warnings = plan.warnings.map((text) => `${yellow("warning:")} ${text}`);
  const diff = drawDiff(plan.diff ?? [], colors);
  if (!plan.hasChanges && diff.length > 0)
    return [`Stack ${plan.stack} has no changes to servers or resources.`, ...diff, ...warnings];
  if (!plan.hasChanges) return [`Stack ${plan.stack} has no changes.`, ...warnings];
  const stages = (plan.stages ?? []).filter(({ count }) => count > 1);
  return [
    bold(`Plan for stack ${plan.stack}`),
    ...(plan.moved ?? []).map(({ name, from, to }) => dim(printable(`  ${name}: ${brief(from)} → ${brief(to)}`))),
    ...plan.units
      .filter(({ action }) => action !== "same")
      .map((change) => `  ${sign(change.action)} ${describeChange(change)}`),
    ...plan.cleanup.map(({ generation, state }) => `  ${sign("delete")} ${generation}: ${state}, delete`),
    ...plan.resources.map(
      ({ action, type, name, properties, uncertain, waits }) =>
        `  ${sign(action)} ${name} ${dim(`(${type})`)}: ${action}${properties.length > 0 ? ` ${properties.join(", ")}` : ""}${uncertain ? ", unless an apply declares it again" : ""}${waits ? ", once promoted" : ""}`,
    ),
    ...(unchanged > 0 ? [dim(`  ${unchanged} unchanged`)] : []),
    ...(stages.length > 0 ? [bold("In turn"), ...stages.map((stage) => `  ${describeStage(stage)}`)] : []),
    ...(plan.pauses ?? []).map((slot) => `${yellow("pause:")} ${slot} stands still from its handOver to its takeOver.`),
    ...diff,
    ...warnings,
    "",
  ];
}
