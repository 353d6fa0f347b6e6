import * as z from "zod/mini";
import { ChangeoverError } from "../errors";
import { callTypes, type Note } from "./notes";

const call = z.int().check(z.positive());
const values = z.record(z.string(), z.unknown());
const failures = z.array(z.looseObject({ phase: z.string(), message: z.string() }));

const noteSchema = z.discriminatedUnion("note", [
  z.object({
    note: z.literal("began"),
    id: z.string(),
    name: z.string(),
    args: values,
    params: values,
    at: z.number(),
    by: z.string(),
  }),
  z.object({
    note: z.literal("called"),
    call,
    type: z.enum(callTypes),
    name: z.string(),
    once: z.optional(z.boolean()),
    question: z.optional(z.string()),
  }),
  z.object({ note: z.literal(["started", "dropped"]), call }),
  z.object({ note: z.literal("settled"), call, failures: z.optional(failures) }),
  z.object({ note: z.literal("closed"), failures: z.optional(failures) }),
  z.object({ note: z.literal("halted"), failures, retry: z.array(call) }),
  z.object({ note: z.literal("ended") }),
]);

/** Checks the stored notes of one workflow. */
export function checkNotes(raw: unknown[]): Note[] {
  const calls = new Set<number>();
  for (const [index, item] of raw.entries()) {
    const note = noteSchema.safeParse(item).data;
    if (note?.note === "called") calls.add(note.call);
    if (note && (note.note === "began") === (index === 0) && (!("call" in note) || calls.has(note.call))) continue;
    throw new ChangeoverError(
      `Entry ${index + 1} in the journal of the unfinished workflow is damaged, or from a newer changeover. Nothing was changed.`,
      {
        fix: "Upgrade, or give the workflow up with `changeover abort --forget`, which undoes nothing.",
        exitCode: 4,
      },
    );
  }
  return raw as Note[];
}
