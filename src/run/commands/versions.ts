// pin, unpin, skip and unskip. They store which versions later runs take, and deploy nothing.
import { isSameVersion, lastGood, lastGoodSource } from "../../core/baseline";
import { isRecord, type Json, own, reveal, secretKey } from "../../core/data";
import { ChangeoverError } from "../../core/errors";
import type { Ledger } from "../../core/records";
import { marksOf, type State } from "../../core/state";
import {
  failedVersions,
  pick,
  pinning,
  program,
  skipping,
  unpinned,
  unskipped,
  versionsIn,
} from "../../core/watch/versions";
import { formatOf } from "../../format/decode";
import type { Context } from "../context";
import { storeLedger } from "../engine/store-ledger";
import type { Result } from "../events";
import { locked } from "../journal/locked";
import { previewProgram } from "../planning/preview";
import { shownVersion } from "../planning/versions";
import { quoted } from "../result";
import type { PulumiStackDriver } from "../stack-driver";
import { startOf } from "./up";

export type VersionVerb = "pin" | "unpin" | "skip" | "unskip";

/** A name may be given by any part that tells it from the others. */
export function nameIn(ledger: Ledger, given: string): string {
  const { pinned, skipped } = versionsIn(ledger);
  const names = Object.keys({
    ...ledger.watched,
    ...lastGood(ledger),
    ...pinned,
    ...skipped,
    ...(ledger.source && { [program]: 0 }),
  });
  const exact = names.filter((name) => name === given || name.replace(/^\S+ /, "") === given);
  const found = exact.length > 0 ? exact : names.filter((name) => given !== "" && name.includes(given));
  if (found.length === 1) return found[0] as string;
  const list = (found.length > 0 ? found : names).map(quoted).join(", ");
  throw new ChangeoverError(
    found.length > 0
      ? `"${given}" fits more than one watched value.`
      : `The stack has no watched value named "${given}".`,
    {
      code: "not-found",
      fix: list ? `Name one of these: ${list}.` : "It watches nothing. Declare a value, and run `changeover up`.",
    },
  );
}

function currentOf(ledger: Ledger, name: string): Json | undefined {
  return name === program ? lastGoodSource(ledger)?.commit : own(lastGood(ledger), name);
}

function knownVersions(state: State, name: string): Json[] {
  const { ledger } = state;
  const { pinned, skipped } = versionsIn(ledger);
  const releases = [ledger, ...state.generations.flatMap((each) => marksOf(state, each).release ?? [])];
  const all = [
    ...releases.map(({ watched, source }) => (name === program ? source?.commit : own(watched, name))),
    ...[currentOf(ledger, name), own(pinned, name), own(failedVersions(ledger), name), ...(own(skipped, name) ?? [])],
  ].filter((version) => version !== undefined);
  return all.filter((version, index) => all.findIndex((each) => isSameVersion(each, version)) === index);
}

const commitForm = { pattern: /^([\da-f]{40}|[\da-f]{64})$/, words: "a commit's full ID" };

/** By the first word of a name: what its versions look like. */
const forms: Record<string, { pattern: RegExp; words: string }> = {
  image: { pattern: /^sha(256:[\da-f]{64}|512:[\da-f]{128})$/, words: 'a digest, such as "sha256:…"' },
  url: { pattern: /^[\da-f]{64}$/, words: "the SHA-256 of the content" },
  git: commitForm,
  [program]: commitForm,
};

/** Reads a version as a person types it. A digest or a commit that the stack knows may be cut short. */
export function versionIn(state: State, name: string, typed: string): Json {
  const current = currentOf(state.ledger, name);
  const form = own(forms, name.split(" ")[0] ?? "");
  if (form) {
    const text = typed.trim().replace(/^.*@/, "").toLowerCase();
    const begins = (version: Json): boolean =>
      [text, `sha256:${text}`].some((start) => String(version).startsWith(start));
    const known = text.replace(/^sha256:/, "").length >= 7 ? knownVersions(state, name).filter(begins) : [];
    if (known.length === 1 || form.pattern.test(text)) return known[0] ?? text;
    throw new ChangeoverError(`"${typed}" is not a version of ${name} that the stack knows.`, {
      fix: `Give ${form.words}.`,
    });
  }
  const isSecret = isRecord(current) && secretKey in current;
  const kindOf = (value: unknown): string => (Array.isArray(value) ? "list" : value === null ? "null" : typeof value);
  const kind = kindOf(reveal(current));
  let version: Json = typed;
  try {
    if (kind !== "string") version = JSON.parse(typed);
  } catch {
    // The check below names the fault.
  }
  if (current !== undefined && kindOf(version) !== kind)
    throw new ChangeoverError(`The watched ${name} is of the kind "${kind}", and this version is not.`, {
      fix: "Write it as JSON.",
    });
  return isSecret ? { [secretKey]: version } : version;
}

/** The version that upstream has now. For the program, the commit that the last run set out to apply. */
async function newestOf({ context, stored }: PulumiStackDriver, name: string): Promise<Json | undefined> {
  const { state } = stored;
  if (name === program) return state.ledger.source?.commit;
  context.watched = pick({ ...state.ledger.watched, ...lastGood(state.ledger) }, (each) => each !== name);
  // The program may fail on the very version that is to be skipped.
  await previewProgram(context, stored, state, { params: state.ledger.params, forced: new Map(), probes: false }).catch(
    (error) => Object.hasOwn(context.watched, name) || Promise.reject(error),
  );
  return own(context.watched, name);
}

async function changed(
  driver: PulumiStackDriver,
  verb: VersionVerb,
  given: string,
  typed: string | undefined,
): Promise<[Ledger, string]> {
  const { state } = driver.stored;
  const { ledger } = state;
  const name = nameIn(ledger, given);
  const [current, { pinned, skipped }] = [currentOf(ledger, name), versionsIn(ledger)];
  const named = typed === undefined ? undefined : versionIn(state, name, typed);
  if (verb === "unpin")
    return Object.hasOwn(pinned, name)
      ? [unpinned(ledger, name), `${name} is no longer pinned.`]
      : [ledger, `${name} was not pinned.`];
  if (verb === "unskip") {
    const taken = (own(skipped, name) ?? []).filter((each) => named === undefined || isSameVersion(each, named));
    if (taken.length === 0) return [ledger, `No such version of ${name} was skipped.`];
    return [
      unskipped(ledger, name, named),
      `${name} no longer skips ${taken.map((each) => shownVersion(each)).join(", ")}.`,
    ];
  }
  const version = named ?? (verb === "pin" ? current : await newestOf(driver, name));
  if (version === undefined)
    throw new ChangeoverError(`No version of ${name} is known.`, { fix: `Give one after the name.` });
  const [shown, isCurrent] = [shownVersion(version), isSameVersion(version, current)];
  if (verb === "skip") {
    if (!isCurrent) return [skipping(ledger, name, version), `${name} skips ${shown}. The next version is taken.`];
    throw new ChangeoverError(`${shown} is the version of ${name} that is deployed, so it cannot be skipped.`, {
      fix: "To leave it, run `changeover rollback`, which skips it too, or pin an earlier version.",
    });
  }
  if (name === program && !isCurrent)
    throw new ChangeoverError("The program can be pinned only at the commit that is deployed.", {
      fix: "Run `changeover up` from a checkout of the other commit, and then `changeover pin program`.",
    });
  return [
    pinning(ledger, name, version),
    `${name} is pinned at ${shown}.${isCurrent ? "" : " The next run deploys that."}`,
  ];
}

export function chooseVersion(
  context: Context,
  verb: VersionVerb,
  name: string,
  version: string | undefined,
): Promise<Result> {
  // The history does not get the version, which may be a secret.
  return locked(context, `${verb} ${name}`, async (driver) => {
    const { state } = await startOf(driver);
    const [ledger, text] = await changed(driver, verb, name, version);
    if (ledger !== state.ledger) {
      // A ledger of format 1 is what makes a plan look for recompiled functions, so one must pass before it is replaced.
      if (formatOf(driver.stored.newest.text) === 1) await driver.tryPlan(state, new Map(), true);
      await storeLedger(driver, ledger);
    }
    context.emit({ type: "output", text });
    return { state: driver.stored.state, failures: [], stranded: false, seen: [] };
  });
}
