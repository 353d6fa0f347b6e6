// scripts/install-tutorial has made these projects outside the checkout, as the tutorial's first block says.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { allCases } from "../support/all-cases.js";
import { startCloud } from "../support/lab.js";
import { reader } from "../support/tutorial.js";

const manifestIn = (folder) => JSON.parse(readFileSync(join(folder, "package.json"), "utf8"));

test.runIf(allCases).each([
  ["tarball", /\.tgz$/],
  ["git", /^git\+/],
])(
  "installed from its %s, the package runs the tutorial's first release",
  { timeout: 900_000 },
  async (name, source) => {
    const installs = process.env.CHANGEOVER_INSTALLS;
    if (!installs) throw new Error("Run this through `npm test`, which installs the package first.");
    const cloud = await startCloud();
    const { folder, follow, type } = reader(join(installs, `tutorial-${name}`), cloud.env, { isInstalled: true });
    expect(manifestIn(folder).dependencies.changeover).toMatch(source);
    expect(await type("npx changeover --version")).toContain(manifestIn(join(import.meta.dirname, "../..")).version);

    await follow(1);
    expect((await follow(2)).at(-1)).toContain("<h1>Hello from changeover</h1>");
    expect(cloud.servers().map((server) => server.name)).toEqual([expect.stringMatching(/^web-dev-1-/)]);
  },
);
