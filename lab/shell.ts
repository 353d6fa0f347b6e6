/** Opens a shell in an empty project on a new cloud, and prints the cloud's log when the shell ends. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { Cloud } from "./index.js";

async function main(): Promise<void> {
  const cloud = await Cloud.start();
  const shell = spawn("bash", process.argv.slice(2), { cwd: cloud.project().folder, env: cloud.env, stdio: "inherit" });
  const [code] = await once(shell, "exit");
  for (const line of cloud.transcript()) console.error(line);
  await cloud.stop();
  process.exitCode = code ?? 1;
}

void main();
