import { cpSync, existsSync, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { parse, stringify } from "yaml";
import { until } from "../../lab/index.js";
import { cli, deployment, launch } from "./changeover.js";
import { unchecked } from "./unchecked.js";

const repository = join(import.meta.dirname, "../..");

/** A copy of a folder of examples/, unchanged. `configure` adds to its stack's config. examples.test.ts checks its types. */
function copyOf(cloud, name: string) {
  const app = deployment(cloud, {}, unchecked(cloud.env));
  cpSync(join(repository, "examples", name), app.folder, { recursive: true });
  const configure = (values) => {
    const file = join(app.folder, "Pulumi.dev.yaml");
    const stack = existsSync(file) ? parse(readFileSync(file, "utf8")) : {};
    const added = Object.fromEntries(Object.entries(values).map(([key, value]) => [`${name}:${key}`, value]));
    app.write({ "Pulumi.dev.yaml": stringify({ ...stack, config: { ...stack.config, ...added } }) });
  };
  return { ...app, configure, address: () => cloud.resources("FloatingIp")[0].outputs.address };
}

/** An example with its key and its config in place. */
export function recipe(cloud, name: string, config) {
  const app = copyOf(cloud, name);
  app.write({ "deploy-key": cloud.key.privateKey, "deploy-key.pub": cloud.key.publicKey });
  app.configure(config);
  return app;
}

/**
 * An example with nothing set up. `follow` types the commands of its page in docs/recipes, in order: through the one that has
 * `last` in it, or to the end. It gives what they printed. Where the page sets a key of `own`, that value is the reader's.
 * The copy has its packages already, so `npm install` is left out, and `--yes` answers the plans' questions.
 */
export function recipePage(cloud, name: string, own: Record<string, string>) {
  const app = copyOf(cloud, name);
  const page = readFileSync(join(repository, "docs/recipes", `${name}.md`), "utf8");
  const lines = /^```sh\nnpm install\n(.*?)\n```/ms.exec(page)[1].split("\n");
  const settingIn = (line) => /^(pulumi config set (?:--\w+ )*)([\w.]+)/.exec(line) ?? [];
  expect(lines.map((line) => settingIn(line)[2])).toEqual(expect.arrayContaining(Object.keys(own)));

  async function follow(last?: string) {
    const count = last ? lines.findIndex((line) => line.includes(last)) + 1 : lines.length;
    expect(count, `The page has no more commands${last ? ` with "${last}"` : ""}.`).toBeGreaterThan(0);
    let printed = "";
    for (const line of lines.splice(0, count)) {
      const [, start, key] = settingIn(line);
      const typed = key in own ? `${start}${key} -- "$OWN"` : line;
      const script = `npx() { "$NODE" "$CLI" "\${@:2}" --yes; }\n${typed}`;
      const env = { ...app.env, NODE: process.execPath, CLI: cli, OWN: own[key] };
      const { code, text } = await launch("bash", ["-ec", script], app.folder, env).done;
      expect(code, `${line}\n${text}`).toBe(0);
      printed += text;
    }
    return printed;
  }
  /** Makes the commands under another heading of the page the next ones to follow. */
  function turnTo(heading: string, more: Record<string, string> = {}) {
    Object.assign(own, more);
    lines.push(.../^```sh\n(.*?)\n```/ms.exec(page.split(`# ${heading}\n`)[1])[1].split("\n"));
  }
  return { ...app, follow, turnTo };
}

/** Starts an ACME authority for a recipe, and has its commands trust it. `point` adds the A record once there is an address. */
export async function withAcme(cloud, app, name: string) {
  const acme = await cloud.startAcme();
  app.env.NODE_EXTRA_CA_CERTS = acme.caFile;
  app.configure({ acmeServer: acme.directory });
  const point = async () => acme.point(name, await until("the address", app.address, 600_000));
  return { ...acme, point, tls: { name, ca: acme.ca } };
}

/** Serves HTTP where lab servers reach it, until the test ends. Gives its URL. */
export async function serveOnGateway(cloud, handler) {
  const server = createServer(handler);
  await new Promise((listening) => server.listen(0, cloud.gateway, listening));
  onTestFinished(() => {
    server.close();
    server.closeAllConnections();
  });
  return `http://${cloud.gateway}:${server.address().port}`;
}

/** Waits for something that a running `up` brings about, and fails if that ends first. */
export function during(up: Promise<{ text: string }>, event: Promise<unknown>) {
  return Promise.race([event, up.then(({ text }) => Promise.reject(new Error(`up ended too soon:\n${text}`)))]);
}
