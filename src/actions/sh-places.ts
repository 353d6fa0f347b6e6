import { ChangeoverError } from "../core/errors";

/** Where in a script a value stands. Only the first three have a way to quote it. */
export type Place = "code" | "'" | '"' | "a comment" | "a here-document" | "backquotes" | "$'…'" | "an expansion";

const hole = "\0";
const hereDocument = /^<<(-?)[ \t]*((?:[^\s;&|<>()'"\0]|'[^'\0]*'|"[^"\0]*")+)/;

/** Follows the shell's quoting through the text, and says where each gap in it falls. */
export function placesBetween(texts: string[]): Place[] {
  const script = texts.join(hole);
  const places: Place[] = [];
  const open: { place: Place; end: string }[] = [];
  const documents: string[] = [];
  let at = 0;
  const enter = (start: string, place: Place, end: string): boolean => {
    if (!script.startsWith(start, at)) return false;
    open.push({ place, end });
    at += start.length;
    return true;
  };
  const skipTo = (end: number, place: Place): void => {
    for (; at < (end < 0 ? script.length : end); at++) if (script[at] === hole) places.push(place);
  };
  while (at < script.length) {
    const { place, end } = open.at(-1) ?? { place: "code", end: undefined };
    const character = script[at];
    if (character === hole) {
      if (place !== "'" && (script[at - 1] === "$" || /(?<!\\)(\\\\)*\\$/.test(script.slice(0, at)))) {
        throw new ChangeoverError(`Value ${places.length + 1} of this sh template follows a $ or a backslash.`, {
          fix: "Put that character in single quotes.",
        });
      }
      places.push(open.find((outer) => /^(an|back)/.test(outer.place))?.place ?? place);
      at++;
    } else if (character === "\\" && place !== "'") {
      at += script[at + 1] === hole ? 1 : 2;
    } else if (character === end) {
      open.pop();
      at++;
    } else if (place === "'" || place === "$'…'") {
      at++;
    } else if (
      enter("`", "backquotes", "`") ||
      enter("${", "an expansion", "}") ||
      (script.startsWith("$((", at) && enter("$(", "an expansion", ")")) ||
      enter("$(", "code", ")")
    ) {
      // Entered.
    } else if (place === '"') {
      at++;
    } else if (
      enter("$'", "$'…'", "'") ||
      enter("'", "'", "'") ||
      enter('"', '"', '"') ||
      enter("(", script.startsWith("((", at) ? "an expansion" : place, ")")
    ) {
      // Entered.
    } else if (place !== "code") {
      at++;
    } else if (character === "#" && /^$|[\s;&|(]/.test(script[at - 1] ?? "")) {
      skipTo(script.indexOf("\n", at), "a comment");
    } else if (script.startsWith("<<<", at)) {
      at += 3;
    } else if (character === "\n" && documents.length > 0) {
      for (const name of documents.splice(0)) skipTo(endOfDocument(script, at, name), "a here-document");
    } else {
      const document = character === "<" ? hereDocument.exec(script.slice(at)) : null;
      if (document) documents.push((document[1] ? "\t" : "") + document[2]?.replace(/['"\\]/g, ""));
      at += document?.[0].length ?? 1;
    }
  }
  return places;
}

/** Where the line that closes a here-document ends. A name that starts with a tab may be indented with tabs. */
function endOfDocument(script: string, from: number, name: string): number {
  let at = from;
  for (const line of script.slice(from + 1).split("\n")) {
    at += line.length + 1;
    if ((name.startsWith("\t") ? line.replace(/^\t*/, "\t") : line) === name) return at;
  }
  return -1;
}
