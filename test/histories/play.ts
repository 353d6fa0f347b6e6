// Histories through the real CLI.
import { stackOf } from "../simulation/model/history";
import { Player } from "../simulation/model/player";
import { RealStack } from "./real-stack";

/** Plays a history, after those that come before it on its stack. `passed` is told of each. */
export async function play(history: number, passed?: (history: number) => void) {
  const player = new Player(stackOf(history), (cloud) => new RealStack(cloud));
  const stack = player.deployer as RealStack;
  try {
    await stack.open();
    const broke = await player.playUpTo(history, passed);
    return { broke, transcript: player.transcript() };
  } finally {
    stack.close();
  }
}
