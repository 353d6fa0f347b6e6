// Content by its SHA-256. The newest versions stay on this machine, so a release can be built again once its URL serves another.
import { createHash, randomUUID } from "node:crypto";
import { createReadStream, existsSync } from "node:fs";
import { mkdir, open, readdir, rename, rm, stat, utimes } from "node:fs/promises";
import { homedir } from "node:os";
import * as path from "node:path";
import { ChangeoverError } from "../../core/errors";
import type { LookupContext } from "./fetch";
import { contentDigest } from "./url";

/** For each URL. */
const keptVersions = 10;

async function digestOf(file: string): Promise<string> {
  const hash = createHash("sha256");
  for await (const chunk of createReadStream(file)) hash.update(chunk);
  return hash.digest("hex");
}

async function prune(folder: string): Promise<void> {
  const files = (await readdir(folder)).map((name) => path.join(folder, name));
  // Another member of a fleet may be renaming its own download.
  const used = await Promise.all(
    files.map((file) =>
      stat(file).then(
        ({ mtimeMs }) => mtimeMs,
        () => Infinity,
      ),
    ),
  );
  const byUse = files.map((file, index) => ({ file, at: used[index] ?? 0 })).sort((a, b) => b.at - a.at);
  const whole = byUse.filter(({ file }) => !file.endsWith(".part"));
  const abandoned = byUse.filter(({ file, at }) => file.endsWith(".part") && at < Date.now() - 86_400_000);
  for (const { file } of [...whole.slice(keptVersions), ...abandoned]) await rm(file, { force: true });
}

/** Returns a file that has exactly this digest, or throws. */
export async function contentWith(
  sha256: string,
  url: string,
  headers: Record<string, string>,
  context: LookupContext,
): Promise<string> {
  const { origin, pathname } = new URL(url);
  const name = createHash("sha256").update(origin + pathname);
  const home = process.env.PULUMI_HOME || path.join(homedir(), ".pulumi");
  const folder = path.join(home, "changeover", "downloads", name.digest("hex").slice(0, 16));
  const file = path.join(folder, sha256);
  if (existsSync(file) && (await digestOf(file)) === sha256) {
    await utimes(file, new Date(), new Date());
    return file;
  }
  await mkdir(folder, { recursive: true, mode: 0o700 });
  const part = path.join(folder, `${randomUUID()}.part`);
  try {
    const handle = await open(part, "w", 0o600);
    const served = await contentDigest(url, headers, context, (chunk) => handle.appendFile(chunk)).finally(() =>
      handle.close(),
    );
    if (served !== sha256) {
      throw new ChangeoverError(
        `The URL now serves other content (SHA-256 ${served.slice(0, 12)}…, not ${sha256.slice(0, 12)}…), so it was not used.`,
        { fix: "Run `changeover up` to take the new content.", exitCode: 1 },
      );
    }
    await rename(part, file);
  } finally {
    await rm(part, { force: true });
  }
  await prune(folder);
  return file;
}
