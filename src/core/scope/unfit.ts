// The generations that a pass gives to no reader, whatever the program or a reader's former inputs say.
import type { Json } from "../data";
import { slotOrders } from "../pass";
import { isTelling, mentions } from "../stack/mentions";
import { type Generation, recordOf } from "../state";
import type { Setting } from "./scope";

export class Unfit {
  /** For each generation: the words that name it and no other. */
  private readonly unready: string[][];
  private readonly lost: string[][];
  private readonly others: string[];

  constructor({ pass, state, stored }: Setting) {
    const orders = slotOrders(pass);
    const isBuilt = ({ slot, number }: Generation): boolean =>
      orders.some((order) => order.slot === slot && order.build?.number === number);
    // It only stands in. Or this pass leaves its switch open, and its activate steps are not the last that have passed.
    const isUnready = ({ slot, number }: Generation): boolean => {
      if (orders.some((order) => order.slot === slot && order.standIn === number)) return true;
      const { switching, marks } = recordOf(state, slot) ?? {};
      if (!switching || orders.some((order) => order.slot === slot && order.switches)) return false;
      if (switching.to === undefined) return marks?.[number]?.retiring === true;
      return !switching.opened || (switching.shown?.serve !== number && switching.shown?.trial !== number);
    };
    const lost = state.generations.filter((each) => each.lost && !isBuilt(each));
    const unready = state.generations.filter(isUnready);
    const others = lost.length + unready.length > 0 ? state.generations : [];
    this.others = others
      .filter((each) => !lost.includes(each) && !unready.includes(each))
      .flatMap((each) => stored.identityOf(each))
      .filter(isTelling);
    const wordsOf = (each: Generation): string[] =>
      stored.identityOf(each).filter((word) => isTelling(word) && !this.others.includes(word));
    this.unready = unready.map(wordsOf);
    this.lost = lost.map(wordsOf);
  }

  /** Whether a reader that has `now` would be given one. A lost member counts only if the reader would have no other. */
  isGiven(inputs: Record<string, Json>, now: Record<string, Json> | undefined): boolean {
    const arrives = (words: string[]): boolean => mentions(inputs, words) && !mentions(now, words);
    // An edit may replace a reader, and so give it anew the generation that it has.
    const isNamed = this.lost.some(arrives) || this.unready.some((words) => mentions(inputs, words));
    return this.unready.some(arrives) || (isNamed && !mentions(inputs, this.others));
  }
}
