// Where the story is played: a copy of examples/digitalocean on a lab cloud, and a terminal that shows what is typed.
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { createColors } from "picocolors";
import type { Cloud, Project } from "../index.js";
import { folders } from "../system.js";

const colors = createColors(process.stdout.isTTY === true && !process.env.NO_COLOR);

export function say(text: string): void {
  console.log(colors.cyan(text));
}

export function heading(text: string): void {
  console.log(`\n${colors.bold(colors.cyan(text))}`);
}

export class Stage {
  private readonly project: Project;

  constructor(private readonly cloud: Cloud) {
    const { publicKey, privateKeyPath } = cloud.key;
    this.project = cloud.project({ "deploy-key": readFileSync(privateKeyPath, "utf8"), "deploy-key.pub": publicKey });
    cpSync(join(folders().repository, "examples/digitalocean"), this.project.folder, { recursive: true });
  }

  /** Starts a command line. Its words hold no spaces. */
  start(line: string): { pid: number; exit: Promise<number | null> } {
    console.log(colors.bold(`$ ${line}`));
    const [name = "", ...args] = line.split(" ");
    const program = name === "changeover" ? [process.execPath, join(folders().repository, "dist/cli/main.js")] : [name];
    const child = spawn("env", [...program, ...args], {
      cwd: this.project.folder,
      env: this.cloud.env,
      stdio: ["ignore", "inherit", "inherit"],
    });
    assert(child.pid, `${name} cannot be started`);
    return { pid: child.pid, exit: once(child, "close").then(([code]) => code) };
  }

  /** Runs a command line that must exit with `code`, and returns what the cloud was asked to do meanwhile. */
  async type(line: string, code = 0): Promise<string[]> {
    const from = this.cloud.log.length;
    assert.equal(await this.start(line).exit, code, `\`${line}\` should exit with ${code}`);
    // Names lose their unique endings: "web-dev-2-1f9c2a" is "web 2".
    return this.cloud.transcript(from).map((call) => call.replace(/-dev-(\d+)/, " $1").replace(/-[0-9a-f]{6,}$/, ""));
  }

  writePage(html: string): void {
    console.log(colors.bold(`$ echo '${html}' > site/index.html`));
    this.project.write({ "site/index.html": `${html}\n` });
  }
}
