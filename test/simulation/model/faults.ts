// What goes wrong during one run.
import { Dice } from "./dice";

export type StepPhase =
  | "provision"
  | "verify"
  | "activate"
  | "handOver"
  | "takeOver"
  | "confirm"
  | "retire"
  | "trial"
  | "health"
  | "bootstrap"
  | "join"
  | "leave";

/** `create` and `delete` are calls on a server or a key, and `switch` and `detach` are calls on a reader. */
export type Act = StepPhase | "create" | "delete" | "switch" | "detach" | "read";

/** The nth point whose label starts with `at`. */
export interface Moment {
  at: string;
  nth: number;
}

export interface Faults {
  /** The probability that each act of a kind fails. */
  fail?: Partial<Record<Act, number>> | undefined;
  /** Failures hit only the servers, units and doors whose names start with this. */
  only?: string | undefined;
  kill?: Moment | undefined;
  interrupt?: Moment | undefined;
  /** A server dies then. `pick` chooses among those that work, from the newest. */
  death?: (Moment & { pick: number }) | undefined;
  /** No step reaches a server, though the cloud's API answers. The watcher has been seeing the same. */
  cutOff?: boolean | undefined;
}

export const killed = new Error("killed");

export class Luck {
  readonly dice: Dice;
  points = 0;
  isKilled = false;
  isInterrupted = false;
  onDeath: (pick: number) => void = () => {};
  private deaths = 0;
  private kills = 0;
  private interrupts = 0;

  constructor(
    private readonly faults: Faults,
    seed: number,
    private readonly note: (line: string) => void,
  ) {
    this.dice = new Dice(seed);
  }

  /** A place where the run can be killed. Nothing happens in a run after that. */
  point(label: string, subject = "") {
    if (this.isKilled) throw killed;
    const { kill, interrupt, death } = this.faults;
    this.points++;
    if (death && label.startsWith(death.at) && ++this.deaths === death.nth) this.onDeath(death.pick);
    if (interrupt && label.startsWith(interrupt.at) && ++this.interrupts === interrupt.nth) {
      this.isInterrupted = true;
      this.note("Ctrl-C");
    }
    if (!kill || !label.startsWith(kill.at) || ++this.kills !== kill.nth) return;
    this.isKilled = true;
    this.note(`killed before: ${label} ${subject}`.trim());
    throw killed;
  }

  cutsOff(subject: string) {
    return this.faults.cutOff === true && subject.startsWith(this.faults.only ?? "");
  }

  fails(act: Act, subject: string) {
    const { fail, only = "" } = this.faults;
    const probability = fail?.[act];
    return probability !== undefined && subject.startsWith(only) && this.dice.chance(probability);
  }
}
