import * as library from "../../run";
import { command, onStack } from "../command";

export function addUnlock(): void {
  onStack(
    command("unlock", "remove the locks of a dead run, or of a dead Pulumi command", async (terminal) => {
      const ask = terminal.question();
      const unlocked = await library.unlock({
        ...terminal.options,
        approve: (holder) =>
          ask(
            `${holder ? `${holder.by} has held the stack since ${holder.since}. ` : ""}Remove the stack's locks, unless a run shows that it is alive?`,
          ),
      });
      terminal.show("unlocked", unlocked, () => [
        unlocked ? "Unlocked. Run `changeover up` to go on." : "Left as it is.",
      ]);
      return 0;
    }),
  ).option("-y, --yes", "do not ask");
}
