// Which commit of the program the watcher runs, and which it must not.
import { beforeUnfinished, lastGoodSource, liveGenerations } from "../baseline";
import { own } from "../data";
import type { Source } from "../origin";
import { marksOf, type State } from "../state";
import { program, versionsIn } from "./versions";

/** A clean checkout of a commit, or the watcher's own folder as it is. A commit that is `dirty` only stands in for what was deployed. */
export type Program = Source | "folder";

/** The commits that the stack is made from. After a run that finished they are all one. */
export interface Deployed {
  /** That of the last run that finished, and that of the last run. */
  good: Source | undefined;
  attempted: Source | undefined;
  /** Those that last described the live generations. */
  live: Source[];
  /** The commits that those were built from. */
  built: string[];
  isUnfinished: boolean;
  isEmpty: boolean;
  isPinned: boolean;
  skipped: string[];
}

/** How a commit stands to those that are deployed. */
export interface Standing extends Source {
  /** The deployed commits that are not in its history, and those of them that have it in theirs. */
  lacks: string[];
  precedes: string[];
}

/** What a look at git found. */
export interface Repository {
  /** The deployed commits that it was asked about. */
  about: string[];
  folder?: Standing | undefined;
  /** The head of the branch that is followed, or why that is not known. */
  head?: Standing | undefined;
  error?: string | undefined;
}

export function short(commit: string): string {
  return commit.slice(0, 7);
}

function distinct(sources: (Source | undefined)[]): Source[] {
  const known = sources.filter((source) => source !== undefined);
  return known.filter(
    ({ commit, dirty }, index) => known.findIndex((each) => each.commit === commit && each.dirty === dirty) === index,
  );
}

export function deployedIn(state: State): Deployed {
  const { ledger } = state;
  const { pinned, skipped } = versionsIn(ledger);
  const live = liveGenerations(state);
  return {
    good: lastGoodSource(ledger),
    attempted: ledger.source,
    live: distinct(live.map((generation) => marksOf(state, generation).release?.source)),
    built: live.flatMap(({ birth }) => birth.origin?.source?.commit ?? []),
    isUnfinished: beforeUnfinished(ledger) !== undefined,
    isEmpty: ledger.source === undefined && Object.keys(ledger.slots).length === 0,
    isPinned: Object.hasOwn(pinned, program),
    skipped: (own(skipped, program) ?? []).map(String),
  };
}

/** A generation that the last run did not describe is one that it failed to replace, or that was gone back to. */
function sourcesOf({ good, attempted, live }: Deployed): Source[] {
  return distinct([...live.filter(({ commit }) => commit !== attempted?.commit), good, attempted]);
}

export function commitsOf(deployed: Deployed): string[] {
  return [...new Set(sourcesOf(deployed).map(({ commit }) => commit))];
}

/** The programs that may describe the stack as it is, most likely first. Only a folder can have edits that were never committed. */
export function programsOf(deployed: Deployed, first?: Source): Program[] {
  const sources = distinct([first, ...sourcesOf(deployed)]);
  const all = sources.flatMap((source): Program[] => (source.dirty ? ["folder", source] : [source]));
  return [...new Set([...all, "folder" as const])];
}

/** Why applying this commit in full could undo a deployment or a rollback. It reads as a clause about the commit. */
export function objectionTo({ commit, lacks, precedes }: Standing, deployed: Deployed): string | undefined {
  const { skipped, built } = deployed;
  if (skipped.includes(commit)) return "is skipped";
  // A skipped commit that nothing runs may be dropped from the branch. To go back before it would still undo the rest of it.
  const isDroppable = (each: string): boolean => skipped.includes(each) && !built.includes(each);
  const missing = commitsOf(deployed).find(
    (each) => precedes.includes(each) || (lacks.includes(each) && !isDroppable(each)),
  );
  return missing && `does not contain ${short(missing)}, which is deployed`;
}

export function isDeployed(commit: string, { good, attempted, live }: Deployed): boolean {
  // A later commit that has failed may have described some of the generations.
  return good?.commit === commit && live.every((each) => each.commit === commit || each.commit === attempted?.commit);
}
