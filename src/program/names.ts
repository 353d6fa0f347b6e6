// Part of the stored format: these names are in URNs and in the cloud.
import { digest } from "./fingerprint";

/** Safe inside a type and a `--target`, where `:`, `$` and `*` have meanings. */
export function encodeName(slot: string): string {
  return slot.replace(/[^A-Za-z0-9-]/g, (character) => `_${character.charCodeAt(0).toString(16)}_`);
}

/** A URN holds its parents' types and not their names, so the type is what keeps two generations apart. */
export function generationType(slot: string, number: number): string {
  return `changeover:${encodeName(slot)}:Generation${number}`;
}

/** At most 32 characters, the tightest common limit: "web-prod-4-1f9c2a". */
export function generationName(project: string, stack: string, slot: string, number: number): string {
  const end = `-${number}-${digest([project, stack, slot]).slice(0, 6)}`;
  const words = `${slot}-${stack}`
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, "-")
    .replace(/^[^a-z]+/, "");
  return (words.slice(0, 32 - end.length).replace(/-$/, "") || "g") + end;
}
