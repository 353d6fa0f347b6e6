// A link is uploaded as a link, so what it leads to must be in the upload or on the server.
import { posix } from "node:path";
import type { Entry } from "../../steps/files";
import { quote } from "../../system/shell";
import { remotePath } from "./remote";

export interface OutwardLink {
  entry: Entry;
  /** Where it leads: an absolute path, or one that starts at the destination. */
  target: string;
}

/** As many as Linux follows. */
const mostHops = 40;

/** The links that do not end at another entry. `path` is the destination. */
export function outwardLinks(entries: readonly Entry[], path: string): OutwardLink[] {
  const byName = new Map(entries.map((entry) => [entry.name, entry]));
  const inside = (target: string): string => {
    const relative = path.startsWith("/") ? posix.relative(path, posix.resolve(path, target)) : target;
    return /^\.\.(\/|$)/.test(relative) ? target : relative;
  };
  return entries.flatMap((entry) => {
    if (entry.type !== "link") return [];
    let at = "";
    let rest = entry.name.split("/");
    for (let hops = 0; rest.length > 0; ) {
      const next = posix.join(at, rest.shift() as string);
      const found = byName.get(next);
      if (found?.type === "link" && hops++ < mostHops) {
        const target = inside(found.content.startsWith("/") ? found.content : `${at || "."}/${found.content}`);
        if (target.startsWith("/")) return { entry, target: posix.join(target, ...rest) };
        [at, rest] = ["", [...target.split("/"), ...rest]];
      } else if (next === "." || (found && found.type !== "link")) at = next;
      else return { entry, target: posix.join(next, ...rest) };
    }
    return [];
  });
}

export function leadsNowhere({ entry }: OutwardLink): string {
  return `The link ${entry.name} would lead nowhere: ${entry.content} is neither in the upload nor on the server. Put a copy in its place, create its target in an earlier step, or leave it out with the ignore option.`;
}

/** Shell code that fails for a link whose target the server lacks. A target that this user may not see passes. */
export function checkLinks(links: OutwardLink[], path: string): string {
  const checks = links.map((link) => {
    // The destination may be a link itself, or not be there yet.
    const spellings = link.target.startsWith("/") ? [link.target] : [`${path}/${link.target}`];
    const tests = [...spellings, ...spellings.map(posix.normalize)].map((each) => `leads ${remotePath(each)}`);
    return `${tests.join(" || ")} || { printf '%s\\n' ${quote(leadsNowhere(link))} >&2; exit 1; }`;
  });
  return `leads() (
  [ ! -e "$1" ] || exit 0
  until [ -e "$1" ] || [ "$1" = . ]; do set -- "$(dirname "$1")"; done
  [ -d "$1" ] && [ ! -x "$1" ]
)\n${checks.join("\n")}`;
}
