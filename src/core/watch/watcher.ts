// The watcher as a state machine: it is told what has happened, and says what to do next. It does no I/O and reads no
// clock, so the simulation runs all of it.
import { diagnose, keyOf, type Streaks, withRound } from "./health";
import {
  type DeliveryMarks,
  type Memory,
  type Message,
  newsIn,
  type Task,
  type Timetable,
  withDelivery,
  withSchedules,
} from "./memory";
import { begin, decide, end, type Hold, isHealing, type Limits, type Report, requeued, tidied } from "./policy";
import { Board, holdsIn, noteDrift, noteRound } from "./problems";
import { commitsOf, type Repository } from "./programs";
import { type Drift, type Round, withDrift } from "./round";
import { type View, type Work, wanted } from "./work";

export interface Settings extends Limits {
  interval: number;
  driftInterval: number;
  healAfter: number;
  schedules: Timetable[];
  /** The branch whose commits are deployed. */
  follow: string | undefined;
  /** Messages are kept until they have been delivered. */
  notifies: boolean;
}

/** What to start now. Each is answered by the method of the same subject, and is not asked for again until then. */
export interface Orders {
  poll?: boolean;
  drift?: boolean;
  /** Look at git, and say how it stands to these deployed commits. */
  repository?: string[];
  work?: Work;
  /** When to ask again, if nothing happens before. */
  wakeAt: number;
}

/** A line of the watcher's log. Those that are not a `Message` are not posted. */
export interface Line {
  status: Message["status"] | "acting" | "waiting";
  text: string;
}

/** While a failure is neither confirmed nor gone, polls come at least this often. */
const secondLook = 10_000;

/** Work starts only on what was seen this recently. */
const freshFor = 5000;

/** Another run's deployment is no news, unless it keeps a release waiting for this long. */
const usualHold = 600_000;

/** A run that seems to be alive may have died, and only a try takes its claim over. */
const lockRetry = 120_000;

const keptMessages = 1000;

/** Chat services refuse a longer text, and it would be sent again for ever. */
const longestText = 1800;

const headlines: Record<Report["ending"], string> = {
  done: "Done",
  failed: "Failed",
  stuck: "This needs you",
  offered: "Ready",
  held: "Put off",
  stale: "Called off",
  needless: "Called off",
  interrupted: "Interrupted",
};

/** One of the things that the watcher asks about again and again. */
class Probe<T> {
  isBusy = false;
  dueAt = 0;
  /** The last answer, when it was asked for, and when it came. */
  last: { value: T; askedAt: number; at: number } | undefined;
  faults = 0;
  private askedAt = 0;

  /** A clock that was set back puts nothing off for longer than `longest`. */
  start(now: number, longest: number): boolean {
    if (this.isBusy || (this.dueAt > now && this.dueAt - now <= longest)) return false;
    [this.isBusy, this.askedAt, this.dueAt] = [true, now, Infinity];
    return true;
  }

  /** It may have been made due while it was busy. */
  finish(value: T | undefined, now: number, wait: number): void {
    this.isBusy = false;
    this.dueAt = Math.min(this.dueAt, now + wait);
    this.last = value && { value, askedAt: this.askedAt, at: now };
  }

  get wakeAt(): number {
    return this.isBusy ? Infinity : this.dueAt;
  }
}

/** The units whose servers are well and whose confirm steps fail. They have probably lost their readers. */
function mayHaveStrayed({ diagnosis, round }: View): string[] {
  return diagnosis.unconfirmed.filter((unit) =>
    round.checks.every((check) => check.unit !== unit || check.health !== "dead"),
  );
}

export class Watcher {
  /** Replaced at each change. It must be stored before the orders that came with the change are carried out. */
  memory: Memory;
  /** For whoever drives the watcher to take. */
  readonly lines: Line[] = [];
  private streaks: Streaks = new Map();
  private readonly polls = new Probe<Round>();
  private readonly drifts = new Probe<Drift>();
  private readonly looks = new Probe<Repository>();
  private running: Work | undefined;
  private ranUntil = 0;
  /** Another run has had the stack since then, and nothing is tried before `until`. */
  private held: { since: number; until: number; text?: string } | undefined;

  constructor(
    private readonly settings: Settings,
    memory: Memory,
    now: number,
  ) {
    this.memory = requeued(memory, settings);
    this.drifts.dueAt = now + Math.min(settings.interval * 10, settings.driftInterval);
    this.looks.dueAt = Infinity;
  }

  polled(seen: Round, now: number): void {
    const { polls, drifts, looks, settings } = this;
    const { interval, healAfter } = settings;
    const round = withDrift(seen, drifts.last?.value);
    this.streaks = withRound(this.streaks, round, now);
    const isUnsure = [...this.streaks].some(
      ([key, { count }]) => count > 0 && count < healAfter && !key.startsWith(keyOf.lookUp("")),
    );
    polls.finish(round, now, isUnsure ? Math.min(interval, secondLook) : interval);
    polls.faults = 0;
    if (settings.follow) looks.dueAt = Math.min(looks.dueAt, now);
    if (this.memory.leftAs === true && this.isAfterRun) this.memory = { ...this.memory, leftAs: round.stamp };
    const view = this.viewAt(round, now);
    if (mayHaveStrayed(view).some((unit) => this.streaks.get(keyOf.confirm(unit))?.count === healAfter))
      drifts.dueAt = now;
    this.onBoard(now, (board) => noteRound(board, view, this.streaks, healAfter));
  }

  pollFailed(text: string, now: number): void {
    const { polls, settings } = this;
    polls.faults++;
    polls.finish(
      undefined,
      now,
      polls.faults < settings.healAfter ? Math.min(settings.interval, secondLook) : settings.interval,
    );
    this.streaks = new Map();
    this.noteFault(polls, "poll", `The watcher cannot poll. ${text}`, now);
  }

  /** A service is started again and again, so this is posted once, until a poll has worked. */
  crashed(text: string, now: number): void {
    this.onBoard(now, (board) => board.raise("poll", `The watcher has ended with an error. ${text}`));
  }

  /** Nothing comes of a read of the cloud during which the stack changed. */
  drifted(drift: Drift | undefined, now: number): void {
    const { drifts, polls, settings } = this;
    const round = polls.last?.value;
    const isCurrent = drift !== undefined && drift.stamp === round?.stamp && !this.running && this.isAfterRun;
    drifts.finish(isCurrent ? drift : undefined, now, isCurrent ? settings.driftInterval : settings.interval);
    drifts.faults = 0;
    if (!isCurrent) return;
    if (drift.lost.length > 0) polls.dueAt = now;
    this.onBoard(now, (board) => noteDrift(board, drift, round));
  }

  driftFailed(text: string, now: number): void {
    const { drifts, settings } = this;
    drifts.faults++;
    drifts.finish(undefined, now, drifts.faults < settings.healAfter ? settings.interval : settings.driftInterval);
    this.noteFault(drifts, "cloud", `The watcher cannot look for drift. ${text}`, now);
  }

  sawRepository(repository: Repository, now: number): void {
    const { looks, polls, settings } = this;
    looks.finish(repository, now, Infinity);
    looks.faults = repository.error ? looks.faults + 1 : 0;
    if (repository.error)
      this.noteFault(looks, "branch", `The branch ${settings.follow} cannot be fetched. ${repository.error}`, now);
    else if (repository.head)
      this.onBoard(now, (board) =>
        board.end("branch", `The branch ${settings.follow} can be fetched again.`, board.failingIn(polls.last?.value)),
      );
  }

  ran(report: Report, now: number): void {
    const { running: work, settings, drifts } = this;
    if (!work) return;
    const { ending, built } = report;
    const text = report.text.slice(0, longestText);
    const isRepeat = !built && this.memory.attempts[work.lane]?.text === text;
    this.memory = end(this.memory, work, { ...report, text }, settings, now);
    [this.running, this.ranUntil, this.polls.dueAt, drifts.last] = [undefined, now, now, undefined];
    const since = this.held?.since ?? now;
    this.held = ending === "held" ? { since, until: now + Math.min(settings.interval, 60_000), text } : undefined;
    // Only the cloud can say that a server which cannot be stopped is gone, or that what was found has been put right.
    if (Object.hasOwn(this.memory.problems, "drift") || (isHealing(work) && ending === "stuck")) drifts.dueAt = now;
    const line = `${headlines[ending]}: ${work.why}. ${text}`;
    if (ending === "held" || ending === "stale" || ending === "needless")
      this.lines.push({ status: "waiting", text: line });
    else if (isRepeat && ending !== "done") this.lines.push({ status: "failed", text: line });
    else this.say(ending === "done" || ending === "offered" ? "ran" : "failed", line, now);
  }

  /** A webhook's delivery. Its task starts only if it is new. */
  deliver(marks: DeliveryMarks, task: Task, now: number): ReturnType<typeof newsIn> {
    const news = newsIn(this.memory, marks);
    if (news === "new") this.memory = withDelivery(this.memory, marks, task, now);
    return news;
  }

  /** A message of the outbox has been delivered. */
  sent(message: Message): void {
    this.memory = { ...this.memory, outbox: this.memory.outbox.filter((each) => each !== message) };
  }

  next(now: number): Orders {
    const { polls, drifts, looks, settings } = this;
    // The clock may have been set back.
    this.ranUntil = Math.min(this.ranUntil, now);
    if (now < (this.held?.since ?? 0)) this.held = undefined;
    this.memory = withSchedules(this.memory, settings.schedules, now);
    const round = polls.last?.value;
    const orders: Orders = round ? this.choose(this.viewAt(round, now), now) : { wakeAt: Infinity };
    if (polls.start(now, settings.interval)) orders.poll = true;
    const isCalm = round !== undefined && !this.running && this.isAfterRun && !round.holder?.isRunning;
    if (isCalm && drifts.start(now, Math.max(settings.driftInterval, settings.interval))) orders.drift = true;
    if (round && looks.start(now, Infinity)) orders.repository = commitsOf(round.deployed);
    const times = [orders.wakeAt, polls.wakeAt, isCalm ? drifts.wakeAt : Infinity, ...Object.values(this.memory.due)];
    return { ...orders, wakeAt: Math.min(...times) };
  }

  /** The last poll began after the last run ended. */
  private get isAfterRun(): boolean {
    return !this.running && (this.polls.last?.askedAt ?? -1) >= this.ranUntil;
  }

  private viewAt(round: Round, now: number): View {
    const { healAfter, follow } = this.settings;
    const [drift, repository] = [this.drifts.last?.value, this.looks.last?.value];
    return {
      memory: this.memory,
      round,
      follow,
      diagnosis: diagnose(round, this.streaks, healAfter, now),
      drift: drift?.stamp === round.stamp ? drift : undefined,
      repository:
        repository && commitsOf(round.deployed).every((commit) => repository.about.includes(commit))
          ? repository
          : undefined,
    };
  }

  private choose(view: View, now: number): Orders {
    const { polls, looks, settings, running } = this;
    const { round, diagnosis } = view;
    if (running) {
      const patient = diagnosis.patients.find(({ slot }) => !Object.hasOwn(this.memory.problems, `hold heal ${slot}`));
      const text = `${patient?.id} is not healed before the watcher's own run has ended: ${running.why}.`;
      if (patient && !isHealing(running) && !this.held)
        this.onBoard(now, (board) => board.put("hold own run", { kind: "waiting", text }));
      return { wakeAt: Infinity };
    }
    if (!this.isAfterRun) return { wakeAt: Infinity };
    const works = wanted(view);
    const well = round.checks.filter(({ health }) => health === "healthy").map(({ slot }) => `heal ${slot}`);
    this.memory = tidied(this.memory, works, well, now);
    const { work, wakeAt, holds } = decide(this.memory, works, settings, now);
    const lock = this.lockHold(work, round, now);
    // Until git has been asked, the holds on a commit are not known.
    if (view.repository || !settings.follow || work)
      this.onBoard(now, (board) => board.hold({ ...holdsIn(view), ...holds, ...lock }));
    if (round.holder?.isRunning === false && this.held?.text === undefined) this.held = undefined;
    if (!work || now < (this.held?.until ?? 0))
      return { wakeAt: Math.min(wakeAt, diagnosis.wakeAt, work ? (this.held?.until ?? now) : Infinity) };

    if (now - (polls.last?.at ?? 0) > freshFor) {
      if (!polls.isBusy) polls.dueAt = now;
      return { wakeAt: Infinity };
    }
    // One run after another must not keep the watcher from finding out why a site is down.
    if (!isHealing(work) && !view.drift && this.drifts.faults === 0 && mayHaveStrayed(view).length > 0) {
      if (!this.drifts.isBusy) this.drifts.dueAt = now;
      return { wakeAt: Infinity };
    }
    const needsGit = work.kind === "job" || (work.kind === "release" && settings.follow !== undefined);
    const looked = view.repository && looks.last;
    const isKnown =
      looked && (work.kind !== "job" || (looked.askedAt >= Math.min(work.job.first, now) && now - looked.at <= 60_000));
    if (needsGit && !isKnown) {
      if (!looks.isBusy) looks.dueAt = now;
      return { wakeAt: Infinity };
    }
    this.memory = begin(this.memory, work, now);
    this.running = work;
    this.lines.push({ status: "acting", text: `Starting a run: ${work.why}.` });
    return { work, wakeAt: Infinity };
  }

  /** Says that another run's lock is in the way: at once if a server is down. */
  private lockHold(work: Work | undefined, { holder }: Round, now: number): Record<string, Hold> {
    // A lock of Pulumi's own is not in the journal, and only a run meets it.
    if (!work || (!holder && (this.held?.text === undefined || now > this.held.until + lockRetry)))
      this.held = undefined;
    else if (holder?.isRunning) this.held ??= { since: now, until: now + lockRetry };
    const text = holder ? `The stack is held by ${holder.text}.` : this.held?.text;
    if (!work || !text) return {};
    const isQuiet = !isHealing(work) && now - (this.held?.since ?? now) < usualHold;
    return {
      [isQuiet ? "brief lock" : "lock"]: {
        kind: "waiting",
        text: `This waits for a lock: ${work.why}. ${text}`,
        isQuiet,
      },
    };
  }

  /** One fault is no news. It is posted once it has come as often as it takes to call a server down. */
  private noteFault({ faults }: Probe<unknown>, key: string, text: string, now: number): void {
    if (faults >= this.settings.healAfter) this.onBoard(now, (board) => board.raise(key, text));
    else this.lines.push({ status: "waiting", text });
  }

  private onBoard(now: number, change: (board: Board) => void): void {
    const board = new Board(this.memory.problems, (status, text) => this.say(status, text, now), now);
    change(board);
    if (board.problems !== this.memory.problems) this.memory = { ...this.memory, problems: board.problems };
  }

  private say(status: Message["status"], text: string, at: number): void {
    this.lines.push({ status, text });
    if (!this.settings.notifies) return;
    const outbox = [...this.memory.outbox, { at, status, text: text.slice(0, longestText) }];
    this.memory = { ...this.memory, outbox: outbox.slice(-keptMessages) };
  }
}
