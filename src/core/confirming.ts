import type { UnitOrder } from "./pass";
import type { PassState } from "./pass-driver";
import type { Served } from "./served";

/** The generations that a confirm step must hear from: those that have just arrived, or else one that stays and works. */
export function mustAnswer(run: PassState, { slots }: UnitOrder): Served[] {
  const servedIn = (orders: UnitOrder["slots"]): Served[] =>
    orders.flatMap((order) => {
      const number = order.trial ?? order.serve;
      return number === undefined ? [] : [run.served(order, number)];
    });
  const arrived = servedIn(slots.filter(({ switches }) => switches));
  const staying = servedIn(slots).filter(({ id }) => !run.down.has(id) && !run.isLost(id));
  return arrived.length > 0 ? arrived : staying.slice(0, 1);
}
