import * as library from "../../run";
import { changing, noPromote } from "../command";

export function addCandidates(): void {
  changing("retry <unit...>", "go on from the failed step, on the same server", (options, units: string[]) =>
    library.retry(units, options),
  ).option("--no-promote", noPromote);

  changing("promote [unit...]", "verify the waiting candidate again, and switch", (options, units: string[]) =>
    library.promote(units, options),
  );

  changing("discard [unit...]", "delete the waiting candidate", (options, units: string[]) =>
    library.discard(units, options),
  );
}
