import * as library from "../../run";
import { command, planning, positive } from "../command";
import { watchOptions, withWatchFlags } from "../watch-flags";

export function addWatching(): void {
  withWatchFlags(
    planning(
      command("watch", "keep running: act on triggers, schedules and webhooks, and heal", async (terminal) => {
        await library.keepWatch({ ...terminal.options, ...watchOptions(terminal.flags) });
        return 0;
      }),
    ),
    positive,
  );
}
