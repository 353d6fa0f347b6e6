// Small programs whose steps only note that they ran, and fail or wait when a test says so.
import { existsSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { deployment } from "./changeover.js";

const prelude = `
const fs = require("node:fs");
const lab = require("@changeover/lab");
const pulumi = require("@pulumi/pulumi");
const { Fleet, Unit, defineAction, ssh } = require("changeover");
const read = () => JSON.parse(fs.readFileSync("settings.json", "utf8"));
const settings = read();
const once = { retries: 0 };
const note = defineAction("note", async (text, { log, signal }) => {
  fs.appendFileSync("notes", text + "\\n");
  log("log of " + text + "\\n");
  while (read().waiting === text && !signal.aborted) await new Promise((resolve) => setTimeout(resolve, 100));
  if (settings.failing?.includes(text)) throw new Error(text + " went wrong");
});
`;

/** One server behind an address, with a step in each phase. */
export const notedSite = `
const web = new Unit("web", {
  ...settings.options,
  inputs: { release: settings.release },
  build(gen) {
    const vm = new lab.Server("vm", { name: "web-" + gen.number, bare: true }, { parent: gen });
    for (const phase of ["provision", "verify", "activate", "retire"])
      gen[phase](phase, note(phase + " " + gen.number), once);
    return { id: vm.id };
  },
});
new lab.FloatingIp("ip", { serverId: web.outputs.id });
web.confirm("confirm", note("confirm"), once);
`;

/** `body` sees `settings`, and the action `note(text)`, which fails if `failing` lists its text and waits while it is `waiting`. */
export function sketch(cloud, body: string, env = cloud.env) {
  const app = deployment(cloud, { "index.js": prelude + body, "settings.json": '{ "release": 1 }' }, env);
  const file = (name: string) => join(app.folder, name);
  const noted = () => (existsSync(file("notes")) ? readFileSync(file("notes"), "utf8").trim().split("\n") : []);
  return {
    ...app,
    rewrite: (next: string) => app.write({ "index.js": prelude + next }),
    set(settings: object) {
      writeFileSync(file("settings.next"), JSON.stringify(settings));
      renameSync(file("settings.next"), file("settings.json"));
    },
    /** What the steps have noted since the last call. */
    notes() {
      const notes = noted();
      rmSync(file("notes"), { force: true });
      return notes;
    },
    /** Resolves once a step has noted this text. */
    reached: (text: string) => expect.poll(noted, { timeout: 180_000 }).toContain(text),
  };
}
