// Reads Pulumi's own settings files. Pulumi's parser takes more than the YAML standard allows, such as a pasted JSON
// list that is not indented, and js-yaml takes the same.
import { readFileSync } from "node:fs";
import { legacyHookDecode } from "@exodus/bytes/encoding-lite.js";
import * as yaml from "js-yaml";
import { ChangeoverError, messageOf } from "../core/errors";

// js-yaml documents this export, and its type declarations lack it.
const { types } = yaml as unknown as { types: Record<"null" | "bool" | "merge", yaml.Type> };

const kinds = ["scalar", "sequence", "mapping"] as const;

/** Numbers and dates stay text, `<<` merges, and a tag that nobody knows is ignored. */
const schema = yaml.FAILSAFE_SCHEMA.extend({
  implicit: [types.null, types.bool, types.merge],
  explicit: kinds.map((kind) => new yaml.Type("", { kind, multi: true })),
});

/** Pulumi reads a file's first document, and never looks at what follows it. */
function firstDocument(text: string): string {
  const start = text.search(/^[^%#\s]|^[ \t]+[^#\s]/m) + 1;
  const length = text.slice(start).search(/[\r\n](---|\.\.\.)(\s|$)/);
  return length < 0 ? text : text.slice(0, start + length + 1);
}

export function readYaml(file: string): Record<string, unknown> {
  try {
    // Pulumi allows a repeated key in JSON, and itself reports one in YAML.
    return Object(yaml.load(firstDocument(legacyHookDecode(readFileSync(file))), { schema, json: true }) ?? {});
  } catch (error) {
    throw new ChangeoverError(`${file} cannot be read: ${messageOf(error).split("\n")[0]}`, {
      fix: "Correct the file.",
    });
  }
}
