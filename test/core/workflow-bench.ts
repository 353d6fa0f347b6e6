// Runs the real replay with no processes: a seed picks the order in which steps, timers and writes finish, and when to crash.
import { setImmediate } from "node:timers/promises";
import { standingOf } from "../../src/core/workflow/notes.js";
import { Replay } from "../../src/core/workflow/replay.js";
import { StepError } from "../../src/core/workflow/step-error.js";
import { Dice } from "../simulation/model/dice.js";

export class Bench {
  notes = [{ note: "began", id: "1", name: "test", args: {}, params: {}, at: 0, by: "tester" }];
  /** What steps and applies did, in order. */
  effects = [];
  /** The stack's stored params. */
  params = {};
  /** Steps of these names, and applies of these params, fail. */
  failing = new Set();
  crashChance = 0;
  private readonly dice;

  constructor(seed = 1) {
    this.dice = new Dice(seed);
  }

  get standing() {
    return standingOf(this.notes);
  }

  /** One command. Returns "ended", "paused" or "crashed". */
  async command(code, answer?) {
    for (;;) {
      const stop = await this.load(code, answer);
      if (stop.kind !== "apply") return stop.kind;
      const { call, params, changes } = stop;
      this.notes.push({ note: "started", call });
      this.params = params;
      this.effects.push(`apply ${JSON.stringify(params)}`);
      if (this.dice.chance(this.crashChance)) return "crashed";
      const fails = Object.keys(changes).some((name) => this.failing.has(name));
      this.notes.push({ note: "settled", call, ...(fails ? failure("no") : { result: params }) });
    }
  }

  private async load(code, answer) {
    const tasks = [];
    const writes = [];
    const later = (list, act) => new Promise((resolve) => list.push(() => resolve(act())));
    let turns = 0;
    let onIdle = () => {};
    const replay = new Replay(
      structuredClone(this.notes),
      {
        write: (note) => later(writes, () => void this.notes.push(JSON.parse(JSON.stringify(note)))),
        turn: async () => {
          turns++;
          await setImmediate();
          turns--;
        },
        idle: () => new Promise((resolve) => (onIdle = resolve)),
        explain: (error) => (error instanceof StepError ? error.failures : failure(error.message).failures),
        announce: () => {},
      },
      answer,
    );
    const contextOf = (part) => {
      const handle = (type) => (name, run) => part.call({ type, name, handler: (inner) => run(contextOf(inner)) });
      const step = (name, { label = name, once, timedOut } = {}) => {
        const perform = (call) => {
          this.effects.push(label);
          return later(tasks, () =>
            this.failing.has(name) ? failure(`${name} broke`, timedOut) : { result: [label, call] },
          );
        };
        return part.call({ type: "step", name, once, perform });
      };
      return {
        step,
        apply: (changes) => part.call({ type: "apply", name: Object.keys(changes).join(), order: { changes } }),
        approve: (name) => part.call({ type: "approve", name, question: "?" }),
        commit: () => part.call({ type: "commit", name: "" }),
        onAbort: handle("onAbort"),
        always: handle("always"),
        sleep: () => later(tasks, () => {}),
        params: () => replay.params,
      };
    };
    const playing = replay.play((part) => code(contextOf(part)));
    let over = false;
    playing.finally(() => (over = true)).catch(() => {});
    for (;;) {
      await setImmediate();
      if (over) return playing;
      if (turns > 0) continue;
      if (tasks.length + writes.length === 0) onIdle();
      else if (this.dice.chance(this.crashChance)) return { kind: "crashed" };
      else {
        const index = this.dice.below(tasks.length + Math.min(1, writes.length));
        (index < tasks.length ? tasks.splice(index, 1)[0] : writes.shift())();
      }
    }
  }
}

function failure(message, timedOut?) {
  return { failures: [{ phase: "step", message, timedOut }] };
}
