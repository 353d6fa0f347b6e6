// Plays one month: the real watcher of src/core/watch, with its defaults, in a fake world.
import { emptyMemory, memorySchema } from "../../../src/core/watch/memory";
import { Watcher } from "../../../src/core/watch/watcher";
import { Dice } from "../../simulation/model/dice";
import { answerCall, events } from "./events";
import { Broken, Referee } from "./referee";
import { Stack } from "./stack";
import { commitId, commitIndex, day, minute, second, World } from "./world";

const length = 30 * day;

const defaults = {
  interval: minute,
  driftInterval: 10 * minute,
  healAfter: 3,
  tries: 3,
  maxRebuilds: 10,
  backoff: minute,
};

export class Month {
  readonly world: World;
  readonly referee: Referee;
  readonly stack: Stack;
  polls = 0;
  private watcher: Watcher | undefined;
  private stored = emptyMemory();
  /**
   * A poll or a look for drift that could find nothing new is left unanswered until something happens, which is what makes
   * a month quick. These are the instants at which they are answered.
   */
  private asked: { poll?: number; drift?: number } = {};
  /** How many more polls can change the watcher's mind, in a world that stays as it is. */
  private news = 0;
  private polledAt = 0;
  private lastDrift = "";
  private deliveries = 0;

  constructor(seed: number) {
    this.world = new World(new Dice(seed));
    this.referee = new Referee(this.world);
    this.stack = new Stack(this.world, this.referee);
  }

  play() {
    const { world, stack, referee } = this;
    const { dice } = world;
    world.now = Date.UTC(2030, 0, 1);
    const end = world.now + length;
    world.holder = "person";
    for (const _ of stack.up({ commit: 0, source: 0, values: {}, isFull: true, ages: false }));
    world.holder = undefined;
    this.start();
    // Trouble comes in clusters, since the faults are where two things meet.
    const times = [0];
    for (const [rate, act] of dice.shuffled(
      Object.values(events).flatMap((event) => Array(Math.ceil(2 * event[0])).fill(event)),
    )) {
      if (!dice.chance(rate / Math.ceil(2 * rate))) continue;
      const near = dice.pick(times) + dice.below(dice.pick([60, 600, 7200])) * second;
      times.push(dice.chance(0.45) ? near : dice.below((length - 2 * day) / second) * second);
      world.after(times.at(-1), () => act(this));
    }
    for (let wakeAt = this.think(), turns = 0; world.now < end; wakeAt = this.think()) {
      if (++turns > 50_000) throw new Broken("limits: the watcher never rests");
      const next = Math.max(
        world.now,
        Math.min(wakeAt, world.nextAt, this.asked.poll ?? end, this.asked.drift ?? end, end),
      );
      if (next > world.now) referee.passes(next);
      world.now = next;
      if (world.nextAt <= next) {
        const [told, holder] = [world.story.length, world.holder];
        world.happen();
        // The watcher's own run tells it nothing until it has ended.
        const isOwn =
          holder === "watcher" &&
          world.story.slice(told).every(([, text]) => / is (built|deleted$)| serves$|^ /.test(text));
        if (world.story.length > told && !isOwn) {
          this.repeats = undefined;
          this.stir();
        }
      } else if (wakeAt <= next && this.asked.poll !== undefined) this.asked.poll = next;
      this.answer();
    }
  }

  /** Something has changed, and the polls that were put off find it when they would have. */
  private stir() {
    const { world, asked } = this;
    const { dice, now } = world;
    // The watcher asks for the polls that confirm a server's failure itself, and takes those of a look-up as they come.
    this.news = world.reachesUpstream ? 1 : defaults.healAfter;
    if (asked.poll === Infinity) asked.poll = now + dice.below(60) * second;
    if (asked.drift === Infinity && this.hasCloudNews) asked.drift = now + dice.below(600) * second;
  }

  private get pollTime() {
    return 500 + this.world.dice.below(2000) + 1 / (2 + this.polls);
  }

  private get hasCloudNews() {
    const { detached, serving } = this.world;
    return this.lastDrift !== "" || detached.size > 0 || [...serving.values()].some(({ isLost }) => isLost);
  }

  private answer() {
    const { world, stack, asked, watcher } = this;
    const { now } = world;
    const isCutOff = world.outages.network > 0;
    if (asked.poll <= now) {
      asked.poll = undefined;
      this.news--;
      this.polls++;
      this.polledAt = now;
      if (isCutOff) watcher.pollFailed("No route.", now);
      else watcher.polled(stack.poll(), now);
      this.listen();
    }
    if (asked.drift <= now) {
      asked.drift = undefined;
      const drift = world.holder ? undefined : stack.drift();
      const found = drift?.sentences.join() ?? this.lastDrift;
      if (isCutOff) watcher.driftFailed("No route.", now);
      else watcher.drifted(drift, now);
      this.listen();
      if (isCutOff || !drift) return;
      const isRepeat = this.repeats?.found === found && this.repeats.stamp === drift.stamp;
      this.repeats = { found, stamp: drift.stamp, count: isRepeat ? this.repeats.count + 1 : 0 };
      this.lastDrift = found;
      if (found && !isRepeat) this.stir();
    }
  }

  /** How often the cloud has given the same answer. */
  private repeats: { found: string; stamp: string; count: number } | undefined;

  /** Lets the watcher decide, and returns when it wants to again. */
  private think(): number {
    const { world, watcher, asked } = this;
    if (!watcher) return Infinity;
    const { poll, drift, repository, work, wakeAt } = watcher.next(world.now);
    this.listen();
    const isEarly = world.now < this.polledAt + defaults.interval;
    if (poll) asked.poll = this.news > 0 || isEarly ? world.now + this.pollTime : Infinity;
    if (drift) asked.drift = this.hasCloudNews && !(this.repeats?.count > 0) ? world.now + 10 * second : Infinity;
    if (work) this.run(work);
    if (!repository) return wakeAt;
    watcher.sawRepository(this.look(repository), world.now);
    this.listen();
    return this.think();
  }

  private look(about: string[]) {
    const { world } = this;
    const standing = (index: number) => {
      const later = about.filter((id) => commitIndex(id) > index);
      return {
        commit: commitId(index),
        dirty: false,
        lacks: later,
        precedes: later.filter((id) => commitIndex(id) <= world.pushed),
      };
    };
    if (!world.follows) return { about, folder: world.hasGit ? standing(world.folder) : undefined };
    return world.reachesUpstream ? { about, head: standing(world.pushed) } : { about, error: "No answer." };
  }

  /** Stores the watcher's memory, gives the referee what it has said, and delivers what can be. */
  private listen() {
    const { world, watcher, referee } = this;
    for (const { status, text } of watcher.lines.splice(0)) {
      if (status === "acting" || status === "waiting") world.note(`  ${status}: ${text}`);
      else referee.hears(status, text);
    }
    for (const message of watcher.memory.outbox.slice(this.stored.outbox.length)) referee.queued(message.text);
    for (const message of world.outages.chat + world.outages.network > 0 ? [] : watcher.memory.outbox) {
      referee.delivered(message.text);
      watcher.sent(message);
    }
    this.stored = watcher.memory;
  }

  private run(work) {
    const { world, watcher, stack, referee, asked } = this;
    const end = (report) => {
      watcher.ran(report, world.now);
      this.listen();
      this.repeats = undefined;
      this.stir();
      if (asked.poll !== undefined) asked.poll = world.now + this.pollTime;
      if (report.ending === "stuck") answerCall(this);
    };
    if (world.holder)
      return world.after(
        second,
        () => this.watcher === watcher && end({ ending: "held", built: false, text: "It is held." }),
      );
    world.holder = "watcher";
    referee.begins();
    this.drive(stack.act(work), end, () => this.watcher === watcher);
  }

  private drive(run: Generator<number>, end: (result) => void, isAlive = () => true) {
    if (!isAlive()) return;
    const { done, value } = run.next();
    if (!done) return this.world.after(value, () => this.drive(run, end, isAlive));
    this.world.holder = undefined;
    end(value);
  }

  /** A run from elsewhere, which waits its turn. */
  byHand(holder: World["holder"], act: () => Generator<number>) {
    const { world } = this;
    if (world.holder) return world.after(2 * minute, () => this.byHand(holder, act));
    world.note(`a ${holder} takes the lock`);
    world.holder = holder;
    this.drive(act(), () => world.note("the lock is free"));
  }

  webhook() {
    const id = String(++this.deliveries);
    this.watcher?.deliver({ id, content: `body ${id}` }, { command: "up" }, this.world.now);
    if (this.watcher) this.listen();
  }

  /** Kills the watcher. Only what it had stored is there when it starts again. */
  restart(pause: number) {
    const { world, referee } = this;
    if (!this.watcher) return;
    world.note("the watcher is killed");
    [this.watcher, this.asked, world.isWatching] = [undefined, {}, false];
    if (world.holder === "watcher") {
      world.holder = undefined;
      referee.kills.push(world.now);
    }
    world.after(pause, () => this.start());
  }

  private start() {
    const { world } = this;
    world.note("the watcher starts");
    const settings = { ...defaults, schedules: [], follow: world.follows ? "main" : undefined, notifies: true };
    this.watcher = new Watcher(settings, memorySchema.parse(JSON.parse(JSON.stringify(this.stored))), world.now);
    [world.isWatching, this.repeats] = [true, undefined];
    this.stir();
  }

  transcript() {
    const { units, hasGit, follows, story } = this.world;
    const lines = story.map(([at, text]) => `${new Date(at).toISOString().slice(8, 19)} ${text}`);
    return [JSON.stringify({ units, hasGit, follows }), ...lines].join("\n");
  }
}

/** Returns the month, and the promise that was broken in it, if any. */
export function play(seed: number) {
  const month = new Month(seed);
  try {
    month.play();
    return { month, broken: undefined };
  } catch (error) {
    return { month, broken: error instanceof Broken ? error.message : error.stack };
  }
}
