// Part of the stored format: these names are in the cloud.
import { digest } from "./fingerprint";

/** At most 32 characters, the tightest common limit: "web-prod-4-1f9c2a". */
export function generationName(project: string, stack: string, slot: string, number: number): string {
  const end = `-${number}-${digest([project, stack, slot]).slice(0, 6)}`;
  const words = `${slot}-${stack}`
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, "-")
    .replace(/^[^a-z]+/, "");
  return (words.slice(0, 32 - end.length).replace(/-$/, "") || "g") + end;
}
