// Gives a clean checkout the packages that its commit asks for.
import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import * as path from "node:path";
import { run } from "../../actions/process";

/** By lock file. A service often has NODE_ENV=production, which would leave out TypeScript. */
const installers: Record<string, string[]> = {
  "pnpm-lock.yaml": ["pnpm", "install", "--frozen-lockfile", "--prod=false"],
  ".yarnrc.yml": ["yarn", "install", "--immutable"],
  "yarn.lock": ["yarn", "install", "--frozen-lockfile", "--production=false"],
  "bun.lock": ["bun", "install", "--frozen-lockfile"],
  "npm-shrinkwrap.json": ["npm", "ci"],
  "package-lock.json": ["npm", "ci"],
};

const forNpm = ["--include=dev", "--prefer-offline", "--no-audit", "--no-fund"];

/** A folder and its parents, up to `top`. */
export function upTo(folder: string, top: string): string[] {
  const parent = path.dirname(folder);
  return folder === top || parent === folder ? [folder] : [folder, ...upTo(parent, top)];
}

function manifestIn(folder: string): string | undefined {
  const file = path.join(folder, "package.json");
  return existsSync(file) ? readFileSync(file, "utf8") : undefined;
}

/** With no lock file, the versions that the watcher's own folder has installed are the only ones known to work. */
function borrow(folder: string, own: string): boolean {
  const modules = upTo(own, "")
    .map((each) => path.join(each, "node_modules"))
    .find((each) => existsSync(each));
  if (!modules || manifestIn(folder) !== manifestIn(own)) return false;
  // A link in the folder's place would not be ignored by a pattern such as "node_modules/".
  mkdirSync(path.join(folder, "node_modules"), { recursive: true });
  for (const name of readdirSync(modules))
    symlinkSync(path.join(modules, name), path.join(folder, "node_modules", name));
  return true;
}

/** `folder` holds the program, in the checkout at `top`. `ownTop` is the top of the watcher's own checkout. */
export async function install(
  folder: string,
  top: string,
  ownTop: string,
  env: NodeJS.ProcessEnv,
  signal: AbortSignal,
): Promise<void> {
  const folders = upTo(folder, top);
  const [locked] = folders.flatMap((cwd) =>
    Object.entries(installers).flatMap(([name, argv]) => (existsSync(path.join(cwd, name)) ? [{ cwd, argv }] : [])),
  );
  const { cwd, argv } = locked ?? {
    cwd: folders.find(manifestIn) ?? folder,
    argv: ["npm", "install", "--no-package-lock"],
  };
  if (!locked && borrow(cwd, path.join(ownTop, path.relative(top, cwd)))) return;
  let output = "";
  const note = (chunk: Buffer): void => {
    output = (output + chunk).slice(-600);
  };
  const command = {
    argv: [...argv, ...(argv[0] === "npm" ? forNpm : [])],
    cwd,
    env: env as Record<string, string>,
    stdout: note,
    stderr: note,
  };
  const status = await run(command, AbortSignal.any([signal, AbortSignal.timeout(1_800_000)]));
  // npm names a new log file at each failure, which would make each look like news.
  const said = output
    .replace(/^.*complete log of this run.*$/m, "")
    .replace(/\/\/[^/\s]*@/g, "//")
    .trim();
  if (status !== 0) throw new Error(`\`${argv.slice(0, 2).join(" ")}\` failed: ${said}`);
}
