import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { folder } from "../support/action-fixtures.js";

const { init } = await import("../../dist/index.js");
const manifest = JSON.parse(readFileSync(join(import.meta.dirname, "../../package.json"), "utf8"));

test.each(["digitalocean", "aws", "hetzner", "linode", "dns"])(
  "the template %s is in the package, and asks for the SDK that it is tested with",
  async (template) => {
    const cwd = folder({});
    const { next } = await init({ cwd, template });
    const read = (file) => readFileSync(join(cwd, file), "utf8");
    const sdk = /from "(@pulumi\/(?!pulumi)\w+)"/.exec(read("index.ts"))[1];

    expect(manifest.files).toContain(`examples/${template}`);
    expect(JSON.parse(read("package.json")).dependencies[sdk]).toBe(manifest.devDependencies[sdk]);
    expect(read(".gitignore")).toMatch(/^deploy-key$/m);
    for (const [, key] of read("index.ts").matchAll(/config\.require\("(\w+)"/g))
      expect(next.join("\n")).toContain(`pulumi config set ${key} `);
  },
);
