#!/usr/bin/env node
import { CommanderError } from "commander";
import { program } from "./command";
// Parses arguments, calls the library, and draws what it reports.
import { addCandidates } from "./commands/candidates";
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
addCandidates();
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
