import { mkdirSync, mkdtempSync, readdirSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import type { KeyPair } from "../cloud/machine.js";
import { folders } from "../system.js";

export type Environment = Record<string, string>;

/** The environment of someone who deploys to the cloud in `folder`, with a new home. The backend is the cloud's one. */
export function createEnvironment(folder: string, key: KeyPair): Environment {
  const home = mkdtempSync(join(folder, "home-"));
  const backend = join(folder, "state");
  mkdirSync(backend, { recursive: true });
  // Nothing of the real user's Pulumi, cloud accounts, agent, certificates or proxies may reach a test.
  const foreign = /^(PULUMI_|DIGITALOCEAN_|HCLOUD_|LINODE_|AWS_|SSH_AUTH_SOCK$|XDG_|NODE_EXTRA_CA_CERTS$)|_proxy$/i;
  const inherited = Object.entries(process.env).filter(([name]) => !foreign.test(name));
  return {
    ...(Object.fromEntries(inherited) as Environment),
    PATH: `${join(folder, "bin")}:${process.env.PATH}`,
    HOME: home,
    PULUMI_HOME: join(home, ".pulumi"),
    PULUMI_BACKEND_URL: `file://${backend}`,
    PULUMI_CONFIG_PASSPHRASE: "lab passphrase",
    PULUMI_SKIP_UPDATE_CHECK: "true",
    PULUMI_DISABLE_AUTOMATIC_PLUGIN_ACQUISITION: "true",
    LAB_PUBLIC_KEY: key.publicKey,
    LAB_PRIVATE_KEY_PATH: key.privateKeyPath,
  };
}

/** As in Pulumi's own template for JavaScript. */
const javaScript = "\n  name: nodejs\n  options:\n    typescript: false";

/** A folder for a program, in which `changeover`, `@changeover/lab` and this repository's packages resolve. */
export class Project {
  readonly folder: string;

  constructor(parent: string, files: Record<string, string>) {
    const { repository } = folders();
    const sdk = JSON.stringify(join(repository, "build/lab/sdk/index.js"));
    this.folder = mkdtempSync(join(parent, "project-"));
    this.write({
      "Pulumi.yaml": `name: app\nruntime:${"index.js" in files && !("index.ts" in files) ? javaScript : " nodejs"}\n`,
      "package.json": '{ "name": "app", "private": true }\n',
      "node_modules/@changeover/lab/package.json": '{ "name": "@changeover/lab", "main": "index.js" }\n',
      "node_modules/@changeover/lab/index.js": `module.exports = require(${sdk});\n`,
      "node_modules/@changeover/lab/index.d.ts": `export * from ${sdk};\n`,
      ...files,
    });
    symlinkSync(repository, join(this.folder, "node_modules/changeover"));
    for (const name of readdirSync(join(repository, "node_modules")).filter((entry) => !entry.startsWith("."))) {
      symlinkSync(join(repository, "node_modules", name), join(this.folder, "node_modules", name));
    }
  }

  /** Adds or replaces files, given by their paths within the project. */
  write(files: Record<string, string>): void {
    for (const [path, text] of Object.entries(files)) {
      mkdirSync(dirname(join(this.folder, path)), { recursive: true });
      writeFileSync(join(this.folder, path), text);
    }
  }
}
