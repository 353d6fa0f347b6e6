// The runs that the watcher wants, most urgent first. When each may start is decided in policy.ts.
import { own } from "../data";
import { checksum } from "../stack/values";
import type { GenerationId } from "../state";
import { type Diagnosis, isBlind } from "./health";
import { describeTask, type Job, type Memory } from "./memory";
import { isDeployed, objectionTo, type Program, programsOf, type Repository, short } from "./programs";
import type { Check, Drift, Round } from "./round";
import type { Values } from "./stored";
import { pick, program } from "./versions";

/** What a run is to do. */
export type Act =
  /** Moves the readers of failing generations to the kept ones. */
  | { kind: "return"; from: GenerationId[]; to: GenerationId[] }
  /** Builds a failing generation again: on older values if it has a `fallback`. */
  | { kind: "heal"; suspect: GenerationId; lost: boolean; fallback?: Values | undefined }
  /** Puts the readers of a unit back on its live generations. */
  | { kind: "repair"; unit: string }
  /** `takes` has a checksum of each new version. */
  | { kind: "release"; takes: Record<string, string> }
  | { kind: "finish" }
  | { kind: "upkeep" }
  | { kind: "job"; job: Job };

/** One run that is wanted. Runs in one lane back off together, until their cause changes. */
export type Work = Act & {
  lane: string;
  cause: string;
  why: string;
  /** The run does nothing if the stack no longer has this stamp. */
  stamp: string;
  /** The generations that are live. Work that needed a person is tried again once they are others. */
  live: string;
  /** Each is tried until one describes what is deployed. */
  programs: Program[];
  /** The watched values that it does not look up. */
  values: Values;
  /** It applies the program's own changes too. */
  isFull?: boolean | undefined;
  /** Something else is failing, so a failed build says little about its cause. */
  isDoubtful?: boolean | undefined;
  /** It is unlikely to help, so it gets one try, and may waste only half of the day's builds. */
  isLongShot?: boolean | undefined;
  /** Why it may not run as things are. */
  obstacle?: string | undefined;
};

/** All that the watcher knows at one instant. */
export interface View {
  memory: Memory;
  round: Round;
  diagnosis: Diagnosis;
  /** These two are absent unless they are of the stack as the round found it. */
  drift: Drift | undefined;
  repository: Repository | undefined;
  /** The branch that is followed. */
  follow: string | undefined;
}

type Basis = Pick<Work, "stamp" | "live" | "programs" | "values">;

function basisOf({ stamp, live, deployed, good }: Round): Basis {
  return { stamp, live, programs: programsOf(deployed), values: good };
}

/** A commit that was deployed may never have been pushed. Another that describes the failing unit in the same way will do. */
function basisToHeal({ round, repository }: View, check: Check | undefined): Basis {
  const programs = programsOf(round.deployed, check?.source);
  const others = [...new Set([check?.builtFrom, repository?.head?.commit])].filter(
    (commit) => commit && programs.every((each) => each === "folder" || each.commit !== commit),
  );
  return { ...basisOf(round), programs: [...programs, ...others.map((commit = "") => ({ commit, dirty: true }))] };
}

function healing(view: View): Work[] {
  const { memory, round, diagnosis, drift } = view;
  const returns = diagnosis.returns.map((group): Work => {
    const [from, to] = [group.map(({ id }) => id), group.flatMap(({ kept }) => kept?.id ?? [])];
    const why = `${from.join(", ")} ${from.length > 1 ? "keep failing their" : "keeps failing its"} checks`;
    const cause = `${from} ${group.some(({ lost }) => lost)}`;
    return { kind: "return", from, to, lane: `return ${group[0]?.unit}`, cause, why, ...basisToHeal(view, group[0]) };
  });
  const isDoubtful = isBlind(round) || Object.keys(round.errors).length > 0;
  // A server is built only once the way back has failed. What needs a person there would need one for a new server too.
  const returning = returns.flatMap((work) => {
    const { cause, text, count = 0, succeeded, stuckOn } = own(memory.attempts, work.lane) ?? {};
    const hasFailed = cause === work.cause && stuckOn === undefined && !succeeded && (text !== undefined || count > 2);
    return work.kind === "return" && !hasFailed ? work.from : [];
  });
  const heals = diagnosis.patients.flatMap((patient): Work[] => {
    const { id, slot, lost = false, fallback, isLongShot } = patient;
    if (returning.includes(id)) return [];
    const why = lost ? `the cloud no longer has all of ${id}` : `${id} keeps failing its checks`;
    const heal: Work = {
      kind: "heal",
      suspect: id,
      lost,
      lane: `heal ${slot}`,
      cause: `${id} ${lost}`,
      why,
      isDoubtful,
      isLongShot,
      ...basisToHeal(view, patient),
    };
    // The older release may no longer build, and a server that does not last is better than none.
    const older = own(memory.attempts, `older ${slot}`);
    const hasFailed = older?.cause === heal.cause && older.count > 0;
    return [fallback && !hasFailed ? { ...heal, fallback, lane: `older ${slot}` } : heal];
  });
  const repairs = diagnosis.unconfirmed.flatMap((unit): Work[] => {
    const checks = round.checks.filter((check) => check.unit === unit);
    const isSound =
      checks.length > 0 && checks.every(({ heals, health, behind }) => heals && health !== "dead" && !behind);
    if (!isSound || !drift?.strayed.includes(unit)) return [];
    const why = `the readers of ${unit} were changed in the cloud, and its confirm steps fail`;
    return [{ kind: "repair", unit, lane: `repair ${unit}`, cause: "", why, ...basisToHeal(view, checks[0]) }];
  });
  return [...returns, ...heals, ...repairs];
}

function isBroken({ broken }: Memory, name: string, version: Values[string]): boolean {
  return own(broken, name) === checksum(version);
}

/** The head of the followed branch, if it is not deployed yet. `obstacle` says why it must not be. */
export function newHead({
  round: { deployed },
  repository,
  follow,
}: View): { commit: string; obstacle?: string } | undefined {
  const head = repository?.head;
  if (!head || deployed.isPinned || deployed.skipped.includes(head.commit) || isDeployed(head.commit, deployed))
    return undefined;
  const objection = objectionTo(head, deployed);
  if (!objection) return { commit: head.commit };
  const fix = "Push or merge that commit, or run `changeover up` from a checkout of the branch.";
  return {
    commit: head.commit,
    obstacle: `Commit ${short(head.commit)} of ${follow} is not deployed, because it ${objection}. ${fix}`,
  };
}

/**
 * All that has moved goes out in one run. If that fails, each is tried alone, so that a broken one holds up no other.
 * A version that was given up gets one more try whenever the rest has changed, since the rest may be its fix.
 */
function releases(view: View): Work[] {
  const { memory, round, follow } = view;
  const { deployed, good, checks } = round;
  const head = newHead(view);
  const moved: Values = { ...round.moved, ...(head && !head.obstacle && { [program]: head.commit }) };
  const isDoubtful =
    Object.keys(round.errors).length > 0 || (checks.length > 0 && checks.every(({ health }) => health === "dead"));
  const workFor = (names: string[], isLongShot = false): Work => {
    const taken = pick(moved, (name) => names.includes(name));
    const { [program]: commit, ...values } = { ...good, ...taken };
    const phrase = (name: string): string =>
      name === program ? `${follow} is at ${short(String(commit))}` : `${name} moved`;
    return {
      kind: "release",
      takes: Object.fromEntries(Object.entries(taken).map(([name, version]) => [name, checksum(version)])),
      lane: `release ${names.join(", ")}`,
      cause: checksum([values, commit ?? deployed.good?.commit ?? null]),
      why: names.map(phrase).join(" and "),
      stamp: round.stamp,
      live: round.live,
      values,
      isDoubtful,
      isLongShot,
      programs: commit ? [{ commit: String(commit), dirty: false }] : programsOf(deployed),
      // A stack that does not say which commit it runs may be ahead of the branch.
      isFull: commit !== undefined && (deployed.isEmpty || (deployed.good ?? deployed.attempted) !== undefined),
    };
  };
  const all = Object.keys(moved).sort();
  const fresh = all.filter((name) => !isBroken(memory, name, moved[name] ?? null));
  if (fresh.length === 0) return all.length > 0 ? [workFor(all, true)] : [];
  const together = workFor(fresh);
  const attempts = own(memory.attempts, together.lane);
  if (attempts?.cause !== together.cause || attempts.succeeded || attempts.count === 0) return [together];
  const alone = fresh.length > 1 ? fresh.map((name) => workFor([name])) : [];
  return [...alone, together, ...(fresh.length < all.length ? [workFor(all, true)] : [])];
}

/** The program that a job may apply in full, or why there is none. */
function currentProgram({ round, repository, follow }: View): { program: Program } | { doubt: string } {
  const { deployed } = round;
  const { good, isUnfinished, isPinned } = deployed;
  if (follow) {
    const isSettled = good && !good.dirty && !isUnfinished && isDeployed(good.commit, deployed);
    return isSettled ? { program: good } : { doubt: "no one commit is deployed" };
  }
  const folder = repository?.folder;
  if (isPinned) return { doubt: "the program is pinned" };
  if (!folder)
    return good
      ? { doubt: `the watcher's folder is not a git checkout, and ${short(good.commit)} is deployed` }
      : { program: "folder" };
  const objection = objectionTo(folder, deployed);
  if (objection) return { doubt: `the watcher's folder is at ${short(folder.commit)}, which ${objection}` };
  const isOlder = good?.dirty && good.commit === folder.commit && !folder.dirty;
  return isOlder ? { doubt: "edits that the watcher's folder lacks are deployed" } : { program: "folder" };
}

function jobs(view: View): Work[] {
  const { memory, round } = view;
  if (memory.jobs.length === 0) return [];
  const { good, moved, errors } = round;
  const values = pick(good, (name) => name in errors || isBroken(memory, name, own(moved, name) ?? null));
  const found = currentProgram(view);
  const current = round.rolledBack && !round.deployed.good ? { doubt: "the last change was a rollback" } : found;
  return memory.jobs.map((job): Work => {
    const { task } = job;
    const lane = describeTask(task);
    const work = {
      kind: "job" as const,
      job,
      lane,
      cause: "",
      why: lane,
      ...basisOf(round),
      values,
    };
    if (task.command === "up" && task.onlyTriggered) return work;
    if ("program" in current) return { ...work, programs: [current.program], isFull: true };
    if (task.command === "up") return { ...work, why: `up, with triggers alone because ${current.doubt}` };
    // A workflow applies the whole program, so it needs the one that is deployed.
    const [first] = work.programs;
    if (first !== "folder" && first) return { ...work, programs: [first], isFull: true };
    return { ...work, obstacle: `The task \`${lane}\` waits for \`changeover up\`, because ${current.doubt}.` };
  });
}

function chores(view: View): Work[] {
  const { memory, round } = view;
  const { isOpen, deployed, aged, expired, moved, errors, holder } = round;
  if (holder?.isRunning) return [];
  const work: Work[] = [];
  // What a person's run has left is theirs to look at and to retry, and so is the last server of a broken release.
  const isOver =
    Object.keys({ ...moved, ...errors }).length === 0 && (!view.follow || (view.repository?.head && !newHead(view)));
  const isOwn = deployed.isUnfinished && memory.leftAs === round.stamp && isOver;
  if (isOpen || isOwn)
    work.push({
      kind: "finish",
      lane: "finish",
      cause: String(isOpen),
      why: "the last run did not finish",
      ...basisOf(round),
    });
  const due = [...aged.map((id) => `${id} is past its maxAge`), ...expired.map((id) => `${id} is no longer kept`)];
  const isDoubtful = isBlind(round) || Object.keys(errors).length > 0;
  if (due.length > 0)
    work.push({
      kind: "upkeep",
      lane: "upkeep",
      cause: String(due),
      why: due.join(", "),
      isDoubtful,
      ...basisOf(round),
    });
  return work;
}

export function wanted(view: View): Work[] {
  const { round, follow } = view;
  const [candidate] = round.candidates;
  const tasks = jobs(view);
  if (round.workflow) return tasks.filter((work) => work.kind === "job" && work.job.resumes);
  if (round.paused) return [];
  // A push comes as a job and as a new head, and only the head's run deploys it.
  const rest = [...(follow ? [...releases(view), ...tasks] : [...tasks, ...releases(view)]), ...chores(view)];
  const isWorkflow = (work: Work): boolean => work.kind === "job" && work.job.task.command === "run";
  return [...healing(view), ...(candidate ? rest.filter(isWorkflow) : rest)];
}
