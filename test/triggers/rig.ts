// The watcher's core with a clock of its own, and polls that a test writes out.
import { emptyMemory, memorySchema } from "../../src/core/watch/memory.js";
import { Watcher } from "../../src/core/watch/watcher.js";
import type { Work } from "../../src/core/watch/work.js";

export const [second, minute, hour, day] = [1000, 60_000, 3_600_000, 86_400_000];

export const deployed = { live: [], built: [], skipped: [], isUnfinished: false, isEmpty: false, isPinned: false };

const quiet = {
  ...{ values: {}, errors: {}, confirms: {}, good: {}, moved: {}, stamp: "", live: "", deployed },
  ...{ checks: [], aged: [], expired: [], candidates: [], orphans: [] },
};

export const moved = (value) => ({ values: { base: value }, moved: { base: value } });

export const check = (slot, healthy, more = {}) => ({
  id: `${slot} 1`,
  slot,
  unit: slot.replace(/\[.*/, ""),
  heals: true,
  health: healthy === undefined ? "unknown" : healthy ? "healthy" : "dead",
  uses: [],
  bornAt: -day,
  ...more,
});

export const broken = { ending: "failed", built: true };
export const fine = { ending: "done", built: true };

export class Rig {
  now = 0;
  runs = [];
  /** Each message that was posted, as "STATUS: TEXT". */
  said = [];
  repository = {};
  drift = { stamp: "", sentences: [], lost: [], strayed: [] };
  watcher: Watcher;
  private deliveries = 0;

  constructor(private readonly settings = {}) {
    this.start(emptyMemory());
  }

  /** The memory goes through its stored form. */
  start(memory = this.watcher.memory) {
    const usual = {
      interval: minute,
      driftInterval: 10 * minute,
      healAfter: 3,
      tries: 3,
      maxRebuilds: 10,
      backoff: minute,
    };
    const settings = { ...usual, schedules: [], notifies: true, ...this.settings };
    this.watcher = new Watcher(settings, memorySchema.parse(JSON.parse(JSON.stringify(memory))), this.now);
    return this;
  }

  /** One poll. Returns the work that starts on it. */
  next(seen) {
    const { watcher, now } = this;
    const round = { ...quiet, slots: seen.checks?.map(({ slot }) => slot) ?? [], ...seen };
    let work: Work | undefined;
    const think = () => {
      const orders = watcher.next(now);
      work ??= orders.work;
      if (orders.repository) watcher.sawRepository({ about: orders.repository, ...this.repository }, now);
      if (orders.drift) watcher.drifted(this.drift, now);
      if (orders.repository || orders.drift) think();
    };
    think();
    watcher.polled(round, now);
    think();
    if (work) this.runs.push({ ...work, at: now });
    return work;
  }

  /** Polls each minute for this long. An outcome of "killed" restarts the watcher in the middle of the run. */
  poll(time, seen, outcome = fine) {
    for (const stop = this.now + time; this.now < stop; this.now += minute) {
      const work = this.next(typeof seen === "function" ? seen(this.now) : seen);
      const report = typeof outcome === "function" ? work && outcome(work) : outcome;
      if (work && report === "killed") this.start();
      else if (work) this.watcher.ran({ text: "", ...report }, this.now);
      for (const message of this.watcher.memory.outbox) {
        this.said.push(`${message.status}: ${message.text}`);
        this.watcher.sent(message);
      }
    }
    return this;
  }

  send(task) {
    const id = String(++this.deliveries);
    this.watcher.deliver({ id, content: `body ${id}` }, task, this.now);
    return this;
  }

  get minutes() {
    return this.runs.map(({ at }) => at / minute);
  }

  /** What `status` would show. */
  get problems() {
    return Object.values(this.watcher.memory.problems).map(({ kind, text }) => `${kind}: ${text}`);
  }
}
