// Masks what a command reports: events, the status and the history.
import { isRecord } from "../core/data";
import type { Redactor } from "./redact";

/** Fields whose values are changeover's own words. A secret that happens to be one of them must not change their meaning. */
const fixed = new Set(
  "type resourceType kind status state phase action outcome reason method owner time since createdAt startedAt keptUntil".split(
    " ",
  ),
);

/** Fields that name a unit or a stack, which a person has to type. A login such as "postgres" may well be such a name too. */
const identities = new Set("stack unit member members subject generation seen checked unchecked command".split(" "));
const distinctive = 12;

/** Fields whose content is the user's, keys and all. */
const usersData = new Set(["outputs", "params", "args"]);

/** A copy in which every text is masked: names and questions as well as output. */
export function maskedData<T>(value: T, redactor: Redactor): T {
  const visit = (item: unknown, field: string, isUsers: boolean): unknown => {
    if (Array.isArray(item)) return item.map((each) => visit(each, field, isUsers));
    if (isRecord(item)) {
      const entries = Object.entries(item).filter(([, each]) => each !== undefined);
      return Object.fromEntries(
        entries.map(([key, each]) => [
          isUsers ? redactor.redact(key) : key,
          visit(each, key, isUsers || usersData.has(key)),
        ]),
      );
    }
    if (typeof item !== "string" || (!isUsers && fixed.has(field))) return item;
    return redactor.redact(item, !isUsers && identities.has(field) ? distinctive : 0);
  };
  return visit(value, "", false) as T;
}
