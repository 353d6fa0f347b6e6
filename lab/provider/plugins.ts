import { mkdir, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { Api } from "../cloud/api.js";
import { folders } from "../system.js";
import { serveLanguageHost } from "./language-host.js";
import { serveProvider } from "./service.js";

/**
 * Fills a folder for PATH with the plugins of one cloud, and returns the function that stops them.
 *
 * A plugin only has to print the port of its provider and live until Pulumi closes its input. The provider itself runs
 * in the cloud's process, so no preview or update pays for starting Node.
 */
export async function installPlugins(api: Api, bin: string): Promise<() => void> {
  const { repository } = folders();
  const packages = join(repository, "node_modules/@pulumi");
  const write = (name: string, script: string): Promise<void> =>
    writeFile(join(bin, `pulumi-${name}`), `#!/bin/bash\n${script}\n`, { mode: 0o755 });
  const versionOf = async (name: string): Promise<string> =>
    name === "lab" ? "1.0.0" : JSON.parse(await readFile(join(packages, name, "package.json"), "utf8")).version;

  await mkdir(bin);
  await write(
    "resource-pulumi-nodejs",
    `exec node "$(node -p 'require.resolve("@pulumi/pulumi/cmd/dynamic-provider")')" "$@"`,
  );
  const providers = await Promise.all(
    ["lab", "digitalocean", "hcloud", "linode"].map(async (name) => {
      const provider = await serveProvider(api, await versionOf(name));
      await write(`resource-${name}`, `echo ${provider.port}\nread -r _`);
      return provider;
    }),
  );
  const host = await serveLanguageHost();
  await write("language-nodejs", host.script);
  return () => {
    for (const plugin of [...providers, host]) plugin.stop();
  };
}
