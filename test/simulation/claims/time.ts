// Time that passes only when every simulated process is waiting.
export class Time {
  now = 0;
  private timers: { at: number; fire(): void }[] = [];

  after(milliseconds: number, fire: () => void) {
    const at = this.now + Math.max(0, milliseconds);
    this.timers.splice(this.timers.findLastIndex((timer) => timer.at <= at) + 1, 0, { at, fire });
  }

  async runUntil(isOver: () => boolean, limit: number) {
    for (await new Promise(setImmediate); !isOver() && this.now < limit; await new Promise(setImmediate)) {
      const timer = this.timers.shift();
      if (!timer) return;
      this.now = timer.at;
      timer.fire();
    }
  }
}
