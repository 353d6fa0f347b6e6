// Plays the story in the lab. This part stays outside, where it can see whether the real machine has changed.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { LoadReport } from "../index.js";
import { attempt, run } from "../system.js";
import { heading, say } from "./stage.js";

/** What the story's servers would have changed, if they had not been kept apart. */
async function machine(): Promise<Record<string, string>> {
  const folders = ["/etc/nginx", "/etc/apache2", "/etc/ssh", "/etc/systemd/system", "/var/www"];
  return {
    addresses: await run("ip", ["-brief", "address"]),
    routes: await run("ip", ["-4", "route"]),
    forwarding: readFileSync("/proc/sys/net/ipv4/ip_forward", "utf8"),
    // Only root can read the rules, or change them.
    firewall: (await attempt("nft", ["--stateless", "--terse", "list", "ruleset"])).stdout,
    listeners: await run("ss", ["-Hltn", "sport = :22 or sport = :80"]),
    files: (await attempt("find", [...folders, "-printf", "%p %s %T@\n"])).stdout,
  };
}

async function playInLab(): Promise<LoadReport | undefined> {
  const folder = mkdtempSync(join(tmpdir(), "changeover-demo-"));
  const reportFile = join(folder, "report.json");
  const story = [process.execPath, join(__dirname, "story.js"), reportFile];
  const lab = spawn(join(__dirname, "../../../scripts/in-lab"), story, { stdio: "inherit" });
  process.on("SIGINT", () => lab.kill("SIGKILL"));
  const [code] = await once(lab, "exit");
  const report = code === 0 ? JSON.parse(readFileSync(reportFile, "utf8")) : undefined;
  rmSync(folder, { recursive: true });
  return report;
}

async function main(): Promise<boolean> {
  const before = await machine();
  say("This deploys examples/digitalocean with the real Pulumi CLI and DigitalOcean's real SDK.");
  say("Only the cloud is simulated: its servers are Linux namespaces that run a real sshd, nginx and Apache.");
  const report = await playInLab();
  if (!report) return false;
  assert.deepEqual(await machine(), before, "This machine's network or services changed while the demo ran.");
  say("This machine's own addresses, routes, firewall, SSH and web servers are as they were.");
  for (const { message } of report.errors) say(`A request failed: ${message}`);
  heading(`${report.requests} requests, ${report.failures} failures`);
  return report.failures === 0;
}

void main().then((passed) => {
  process.exitCode = passed ? 0 : 1;
});
