// Runs the README's program in the lab, and draws its second release as docs/release.svg. `npm run record` starts it.
import assert from "node:assert/strict";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { stripVTControlCharacters } from "node:util";
import { Cloud, folders, request } from "../../lab/index.js";
import { cli, deployment, launch } from "../support/changeover.js";
import { unchecked } from "../support/unchecked.js";

const [lineHeight, margin, characterWidth] = [19, 16, 8.5];
/** In seconds. */
const [shortestWait, longestWait] = [0.05, 1];
const colors = { 31: "#ff7b72", 32: "#56d364", 33: "#e3b341", 36: "#56d4dd" };

const escaped = (text: string) => text.replace(/[&<>]/g, (character) => `&#${character.charCodeAt(0)};`);

/** Turns a terminal's codes for colour, bold and dim into SVG's attributes. */
function spans(line: string) {
  let [color, weight] = ["", ""];
  const parts = line.split("\u001b[").map((part, index) => {
    const [, code, text] = (index > 0 && /^(\d+)m(.*)/.exec(part)) || ["", "", part];
    if (code in colors || code === "39") color = code === "39" ? "" : ` fill="${colors[code]}"`;
    weight = { 1: ' font-weight="bold"', 2: ' fill-opacity=".6"', 22: "" }[code] ?? weight;
    return text && `<tspan${color}${weight}>${escaped(text)}</tspan>`;
  });
  return parts.join("");
}

/** A viewer that plays no animation shows every line. */
function drawn(lines: { text: string; at: number }[]) {
  const columns = Math.max(80, ...lines.map(({ text }) => stripVTControlCharacters(text).length));
  const [width, height] = [columns * characterWidth + 2 * margin, lines.length * lineHeight + 2 * margin];
  let delay = 0;
  const rows = lines.map(({ text, at }, index) => {
    delay += Math.min(longestWait, Math.max(shortestWait, (at - (lines[index - 1]?.at ?? at)) / 1000));
    const y = margin + (index + 0.75) * lineHeight;
    return `<text x="${margin}" y="${y}" style="animation-duration:${delay.toFixed(2)}s">${spans(text)}</text>`;
  });
  return `<svg xmlns="http://www.w3.org/2000/svg" width="${width}" height="${height}" xml:space="preserve" fill="#e6edf3">
<title>A release with changeover</title>
<style>
text { font: 14px ui-monospace, Menlo, Consolas, "DejaVu Sans Mono", monospace; white-space: pre; animation: wait step-end }
@keyframes wait { from { opacity: 0 } }
@media (prefers-reduced-motion) { text { animation: none } }
</style>
<rect width="100%" height="100%" rx="8" fill="#0d1117"/>
${rows.join("\n")}
</svg>
`;
}

async function main() {
  const { repository } = folders();
  const [, program] = /```ts\n(.*?)```/s.exec(readFileSync(join(repository, "README.md"), "utf8"));
  const cloud = await Cloud.start();
  const key = { "deploy-key": cloud.key.privateKey, "deploy-key.pub": cloud.key.publicKey };
  const env = unchecked({ ...cloud.env, PULUMI_STACK: "dev", GITHUB_ACTOR: "alice", NO_COLOR: undefined });
  const app = deployment(cloud, { ...key, "index.ts": program, "site/index.html": "<h1>Hello</h1>\n" }, env);
  await app.up();

  const edit = "echo '<h1>Hello again</h1>' >site/index.html";
  await launch("sh", ["-c", edit], app.folder, env).done;
  const lines = [edit, "npx changeover up --yes"].map((typed) => ({ text: `\u001b[1m$ ${typed}`, at: Date.now() }));
  const { child, done } = launch(process.execPath, [cli, "up", "--yes", "--color", "always"], app.folder, env);
  createInterface(child.stdout).on("line", (text) => {
    // A pipe also gets a line for each start. A terminal shows that only while the work runs.
    if (!stripVTControlCharacters(text).startsWith("· ")) lines.push({ text, at: Date.now() });
  });
  const { code, text } = await done;
  assert.equal(code, 0, text);
  assert.match((await request(`http://${cloud.resources("FloatingIp")[0].outputs.address}/`)).body, /Hello again/);
  writeFileSync(join(repository, "docs/release.svg"), drawn(lines));
  await cloud.stop();
}

main().catch((error) => {
  console.error(error);
  process.exit(1);
});
