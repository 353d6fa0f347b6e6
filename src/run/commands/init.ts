import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import * as path from "node:path";
import { ChangeoverError } from "../../core/errors";
import { version } from "../../protocol/messages";
import { projectFileIn } from "../../pulumi/project";
import { backendOf } from "../../pulumi/stack";
import { quoted } from "../result";

export interface InitOptions {
  /** Made if it is missing. Defaults to the current folder. */
  cwd?: string | undefined;
  /** The project's name. Defaults to the folder's. */
  name?: string | undefined;
  /** "local" (the default) needs no cloud. */
  template?: "local" | "digitalocean" | "aws" | "hetzner" | "linode" | "dns" | undefined;
  env?: Record<string, string | undefined> | undefined;
}

export interface InitResult {
  folder: string;
  /** What was written, relative to the folder. */
  files: string[];
  /** Pulumi has no login, so the project keeps its state in a folder of its own. */
  localBackend: boolean;
  /** The commands to type next. */
  next: string[];
}

interface Template {
  dependencies: Record<string, string>;
  ignored: string[];
  next: string[];
}

function onCloud(dependencies: Template["dependencies"], ...next: string[]): Template {
  return { dependencies, ignored: ["deploy-key"], next: ["ssh-keygen -t ed25519 -N '' -f deploy-key", ...next] };
}

const digitalocean = onCloud({ "@pulumi/digitalocean": "^4.80.1" }, "export DIGITALOCEAN_TOKEN='your API token'");

/** Each is the example of the same name, which the package carries. */
const templates: Record<NonNullable<InitOptions["template"]>, Template> = {
  local: { dependencies: {}, ignored: ["releases/"], next: [] },
  digitalocean,
  aws: onCloud(
    { "@pulumi/aws": "^7.48.0" },
    "export AWS_PROFILE='your profile'",
    "pulumi config set aws:region us-east-1",
  ),
  hetzner: onCloud({ "@pulumi/hcloud": "^1.41.0" }, "export HCLOUD_TOKEN='your API token'"),
  linode: onCloud({ "@pulumi/linode": "^5.1.1" }, "export LINODE_TOKEN='your API token'"),
  dns: { ...digitalocean, next: [...digitalocean.next, "pulumi config set domain example.com"] },
};
/** The SDK's runner checks and compiles the program with these at every run, so they are not mere devDependencies. */
const typeChecker = { typescript: "^5.9.3", "ts-node": "^10.9.2", "@types/node": "^20" };
const stateFolder = ".pulumi-state";

const json = (value: unknown): string => `${JSON.stringify(value, null, 2)}\n`;

function readIfPresent(file: string): string {
  return existsSync(file) ? readFileSync(file, "utf8").replace(/^\uFEFF/, "") : "";
}

export async function init({
  cwd = ".",
  name: given,
  template = "local",
  env: extra,
}: InitOptions): Promise<InitResult> {
  const folder = path.resolve(cwd);
  const env = { ...process.env, ...extra };
  const name = given ?? (path.basename(folder).replace(/[^\w.-]+/g, "-") || "app");
  const known = Object.keys(templates);
  if (!known.includes(template))
    throw new ChangeoverError(`There is no template "${template}".`, {
      code: "not-found",
      fix: `Use one of ${known.join(", ")}.`,
    });
  if (!/^[\w.-]{1,100}$/.test(name))
    throw new ChangeoverError(`"${name}" cannot be a project's name.`, {
      fix: "Use letters, digits, hyphens, underscores and periods.",
    });
  if (projectFileIn(folder)) {
    throw new ChangeoverError(`${folder} is a Pulumi project already.`, {
      fix: "Run `npm install changeover` there, and put a server in a Unit. Nothing else is needed.",
    });
  }

  const source = path.join(__dirname, "..", "..", "..", "examples", template);
  const files = Object.fromEntries(
    ["index.ts", "site/index.html"].map((file) => [file, readFileSync(path.join(source, file), "utf8")]),
  );
  const clash = Object.keys(files).find((file) => existsSync(path.join(folder, file)));
  if (clash)
    throw new ChangeoverError(`${path.join(folder, clash)} exists, and init overwrites nothing.`, {
      fix: "Name an empty folder: changeover init my-site",
    });

  const backend = backendOf(env);
  const localBackend = !backend && !env.PULUMI_ACCESS_TOKEN;
  files["Pulumi.yaml"] =
    `name: ${JSON.stringify(name)}\nruntime: nodejs\nmain: index.ts\n${localBackend ? `backend:\n  url: file://./${stateFolder}\n` : ""}`;
  const manifest = manifestIn(folder);
  const wanted = {
    changeover: `^${version}`,
    "@pulumi/pulumi": Number.parseInt(process.versions.node, 10) < 22 ? "3.248.0" : "^3.248.0",
    ...typeChecker,
    ...templates[template].dependencies,
  };
  const missing = Object.entries(wanted).filter(([dependency]) => !Object(manifest.devDependencies)[dependency]);
  files["package.json"] = json({
    name: name.toLowerCase(),
    private: true,
    ...manifest,
    dependencies: { ...Object.fromEntries(missing), ...Object(manifest.dependencies) },
  });
  if (!existsSync(path.join(folder, "tsconfig.json")))
    files["tsconfig.json"] = json({
      compilerOptions: {
        strict: true,
        target: "es2022",
        module: "nodenext",
        types: ["node"],
        noEmit: true,
        skipLibCheck: true,
      },
    });
  const ignored = readIfPresent(path.join(folder, ".gitignore"));
  const lines = ["node_modules/", `${stateFolder}/`, ...templates[template].ignored].filter(
    (line) => !ignored.split(/\r?\n/).includes(line),
  );
  files[".gitignore"] = `${ignored}${/^$|\n$/.test(ignored) ? "" : "\n"}${lines.map((line) => `${line}\n`).join("")}`;

  for (const [file, text] of Object.entries(files)) {
    mkdirSync(path.dirname(path.join(folder, file)), { recursive: true });
    writeFileSync(path.join(folder, file), text);
  }
  if (localBackend) mkdirSync(path.join(folder, stateFolder), { recursive: true });
  const selfManaged = localBackend || (backend !== undefined && !/^https?:/.test(backend));
  const needsPassphrase =
    selfManaged && env.PULUMI_CONFIG_PASSPHRASE === undefined && !env.PULUMI_CONFIG_PASSPHRASE_FILE;
  const next = [
    ...(folder === process.cwd() ? [] : [`cd ${quoted(path.relative(".", folder))}`]),
    "npm install",
    ...(needsPassphrase ? ["export PULUMI_CONFIG_PASSPHRASE='a long phrase that you keep'"] : []),
    // `up` would make the stack too, but `pulumi config set` needs it before that.
    "pulumi stack init dev",
    ...templates[template].next,
    "npx changeover up --stack dev",
  ];
  return { folder, files: Object.keys(files).sort(), localBackend, next };
}

function manifestIn(folder: string): Record<string, unknown> {
  const file = path.join(folder, "package.json");
  try {
    return Object(JSON.parse(readIfPresent(file) || "{}"));
  } catch {
    throw new ChangeoverError(`${file} is not valid JSON.`, { fix: "Correct it, or name an empty folder." });
  }
}
