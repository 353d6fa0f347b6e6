// What a person should hear of. A problem is said once, and said to be over only when a poll has seen that it is.
import { own } from "../data";
import { isBlind, keepsFailing, keyOf, type Streaks } from "./health";
import type { Message, Problem } from "./memory";
import type { Hold } from "./policy";
import type { Drift, Round } from "./round";
import { pick } from "./versions";
import { newHead, type View } from "./work";

export type Say = (status: Message["status"], text: string) => void;

/** The problems that are open. `problems` is replaced whenever one opens, changes or ends. */
export class Board {
  constructor(
    public problems: Record<string, Problem>,
    private readonly say: Say,
    private readonly now: number,
  ) {}

  /** A problem that is open keeps its first text, since an error's details may differ at each poll. */
  raise(key: string, text: string): void {
    if (!Object.hasOwn(this.problems, key)) this.put(key, { kind: "failing", text });
  }

  /** Says it again if its text has changed. */
  put(key: string, { kind, text, isQuiet }: Hold): void {
    const before = own(this.problems, key);
    if (before?.text === text) return;
    this.problems = { ...this.problems, [key]: { kind, text, since: before?.since ?? this.now } };
    if (!isQuiet) this.say("problem", text);
  }

  /** `failing` is what is still down. Only a server's own good news is then called a recovery. */
  end(key: string, text?: string, failing: string[] = []): void {
    if (!Object.hasOwn(this.problems, key)) return;
    this.problems = pick(this.problems, (each) => each !== key);
    if (text && failing.length === 0) this.say("recovered", text);
    else if (text) this.say("problem", `${text} Not seen to have recovered: ${failing.join(", ")}.`);
  }

  /** What follows `prefix` in each key that has it. */
  namesAfter(prefix: string): string[] {
    return Object.keys(this.problems).flatMap((key) => (key.startsWith(prefix) ? key.slice(prefix.length) : []));
  }

  /** These take the place of all the holds before them. */
  hold(holds: Record<string, Hold>): void {
    for (const name of this.namesAfter("hold ")) if (!Object.hasOwn(holds, name)) this.end(`hold ${name}`);
    for (const [name, hold] of Object.entries(holds)) this.put(`hold ${name}`, hold);
  }

  /** The slots and units that have been reported as down, or that fail in this round. */
  failingIn(round: Round | undefined): string[] {
    const dead = round?.checks.filter(({ health }) => health === "dead").map(({ slot }) => slot) ?? [];
    const unconfirmed = Object.keys(pick(round?.confirms ?? {}, (_, failure) => failure !== null));
    return [
      ...new Set([
        ...this.namesAfter(keyOf.server("")),
        ...this.namesAfter(keyOf.confirm("")),
        ...dead,
        ...unconfirmed,
      ]),
    ];
  }
}

function noteServers(board: Board, { round, diagnosis }: View): void {
  const { checks, confirms, slots } = round;
  for (const { id, slot, heals, lost } of diagnosis.down) {
    const fault = lost ? `The cloud no longer has all of ${id}.` : `${id} keeps failing its checks.`;
    board.put(keyOf.server(slot), {
      kind: "failing",
      text: `${fault}${heals ? "" : " Its unit has not asked to be healed."}`,
    });
  }
  for (const unit of diagnosis.unconfirmed)
    board.raise(keyOf.confirm(unit), `A confirm step of ${unit} keeps failing: ${confirms[unit]}`);
  const isDead = (unit: string): boolean => checks.some((check) => check.unit === unit && check.health === "dead");
  for (const unit of board.namesAfter(keyOf.confirm(""))) {
    if (own(confirms, unit) === null)
      board.end(keyOf.confirm(unit), `The confirm steps of ${unit} pass again.`, isDead(unit) ? [unit] : []);
    else if (!Object.hasOwn(confirms, unit) && !round.holder && !round.isOpen) board.end(keyOf.confirm(unit));
  }
  for (const { id, slot, unit, health } of checks)
    if (health === "healthy")
      board.end(keyOf.server(slot), `${id} is live, and passes its checks.`, own(confirms, unit) ? [unit] : []);
  for (const slot of board.namesAfter(keyOf.server(""))) if (!slots.includes(slot)) board.end(keyOf.server(slot));
}

export function noteRound(board: Board, view: View, streaks: Streaks, healAfter: number): void {
  const { round } = view;
  const { values, errors, checks } = round;
  noteServers(board, view);
  const failing = board.failingIn(round);
  board.end("poll", "The watcher polls again.", failing);
  if (view.follow === undefined) board.end("branch");
  if (keepsFailing(streaks, "blind", healAfter))
    board.raise("blind", "Every check and look-up fails. The fault may be this machine's network.");
  const hasAnswers = Object.keys(values).length > 0 || checks.some(({ health, kept }) => health === "healthy" || kept);
  if (!isBlind(round)) board.end("blind", hasAnswers ? "Checks or look-ups get answers again." : undefined, failing);
  for (const [name, text] of Object.entries(errors))
    if (keepsFailing(streaks, keyOf.lookUp(name), healAfter)) board.raise(keyOf.lookUp(name), text);
  for (const name of board.namesAfter(keyOf.lookUp("")).filter((each) => !Object.hasOwn(errors, each)))
    board.end(
      keyOf.lookUp(name),
      Object.hasOwn(values, name) ? `The watched ${name} can be read again.` : undefined,
      failing,
    );
}

export function noteDrift(board: Board, { sentences }: Drift, round: Round): void {
  board.end("cloud", "The cloud can be read again.", board.failingIn(round));
  if (sentences.length > 0)
    board.put("drift", { kind: "failing", text: `The cloud differs from the stack. ${sentences.join(" ")}` });
  else board.end("drift", "The cloud agrees with the stack again.", board.failingIn(round));
}

/** Why the watcher does not act, besides its limits. */
export function holdsIn(view: View): Record<string, Hold> {
  const { round, diagnosis, memory } = view;
  const { paused, workflow, candidates, orphans, checks, holder } = round;
  const holds: Record<string, Hold> = {};
  const pause = (name: string, text: string): void => {
    holds[name] = { kind: "paused", text };
  };
  for (const [slot, text] of Object.entries(diagnosis.held)) holds[`server ${slot}`] = { kind: "waiting", text };
  for (const { id, slot, heals, health } of checks)
    if (heals && health === "unknown")
      pause(
        `unknown ${slot}`,
        `No check can be run on ${id}, so its health is unknown. It is healed only if the cloud loses it.`,
      );
  if (candidates.length > 0)
    holds.candidates = {
      kind: "waiting",
      text: `${candidates.join(", ")} waits for \`changeover promote\` or \`changeover discard\`. No other release goes out until then.`,
    };
  for (const slot of orphans)
    pause(
      `orphan ${slot}`,
      `${slot} went back to a program that no commit has. It can be built again only once the watcher's folder has that program, or someone runs \`changeover up\`.`,
    );
  const head = newHead(view);
  if (head?.obstacle) pause("head", head.obstacle);
  // A run that is going on passes through all of these.
  if (holder?.isRunning && diagnosis.down.length === 0) return holds;
  if (paused) pause("paused", paused);
  if (workflow && !memory.jobs.some(({ resumes }) => resumes))
    pause(
      "workflow",
      `The workflow "${workflow}" has not ended, and nothing else runs until it has. See \`changeover status\`.`,
    );
  return holds;
}
