#!/usr/bin/env node
// Parses arguments, calls the library, and draws what it reports.
import { CommanderError } from "commander";
import { program } from "./command";
import { addDeploying } from "./commands/deploy";
import { addDrill } from "./commands/drill";
import { addInit } from "./commands/init";
import { addInspecting } from "./commands/inspect";
import { addSsh } from "./commands/ssh";
import { addUnlock } from "./commands/unlock";
import { addWatching } from "./commands/watch";
import { addWorkflows } from "./commands/workflows";

addInit();
addDeploying();
addInspecting();
addSsh();
addDrill();
addWorkflows();
addWatching();
addUnlock();

program.parseAsync().catch((error) => {
  if (!(error instanceof CommanderError)) throw error;
  process.exitCode = error.exitCode === 0 ? 0 : 2;
});
