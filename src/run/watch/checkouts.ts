// Clean checkouts of the program's commits, each with its packages installed.
import { cpSync, existsSync, readdirSync, realpathSync, statSync } from "node:fs";
import { mkdir, rm, writeFile } from "node:fs/promises";
import * as path from "node:path";
import { ChangeoverError, messageOf } from "../../core/errors";
import { type Program, short } from "../../core/watch/programs";
import { findProject } from "../../pulumi/project";
import { install, upTo } from "./install";
import type { GitRepository } from "./repository";

export interface CheckoutSetup {
  /** The folder that holds the watcher's own Pulumi.yaml, and the stack's settings there. */
  root: string;
  configFile: string;
  /** Where the checkouts are kept. */
  home: string;
  /** Files and folders that git does not have, and that each checkout gets from the watcher's folder. */
  carry: string[];
  follow: string | undefined;
  env: NodeJS.ProcessEnv;
  signal: AbortSignal;
}

export interface Place {
  cwd: string;
  configFile: string;
}

/** Ignored files that were made from another commit's source, and would take the place of this one's. */
const generated = /\.([cm]?[jt]s|map|tsbuildinfo|log)$/;

/** Besides those that are in use. */
const keptCheckouts = 3;

/** A run may be reading the copy, so one that is up to date is left alone. */
function isCopied(from: string, to: string): boolean {
  const [original, copy] = [statSync(from), statSync(to, { throwIfNoEntry: false })];
  return original.isFile() && original.size === copy?.size && Math.abs(original.mtimeMs - copy.mtimeMs) < 2;
}

export class Checkouts {
  private readonly making = new Map<string, Promise<void>>();
  /** By commit, least recently used first: how many are using its checkout. */
  private readonly users = new Map<string, number>();

  constructor(
    private readonly repository: GitRepository,
    private readonly setup: CheckoutSetup,
  ) {
    const missing = setup.carry.find((each) => !existsSync(path.resolve(setup.root, each)));
    if (missing !== undefined)
      throw new ChangeoverError(`There is nothing to carry at ${path.resolve(setup.root, missing)}.`, {
        fix: "Give --carry a path from the folder that holds Pulumi.yaml.",
      });
  }

  /** The watcher's own folder serves for a commit that it is at, with no edits. A branch that is followed never relies on that. */
  isOwn(program: Program): boolean {
    if (program === "folder") return true;
    const source = this.setup.follow === undefined ? this.repository.source : undefined;
    return source?.commit === program.commit && !source.dirty;
  }

  async use<T>(program: Program, act: (place: Place) => Promise<T>): Promise<T> {
    const { root, configFile } = this.setup;
    if (program === "folder" || this.isOwn(program)) return act({ cwd: root, configFile });
    const { commit } = program;
    const count = this.users.get(commit) ?? 0;
    this.users.delete(commit);
    this.users.set(commit, count + 1);
    try {
      const place = await this.placeOf(commit).catch((error) => {
        throw new ChangeoverError(`Commit ${short(commit)} cannot be checked out. ${messageOf(error)}`, {
          code: "not-set-up",
        });
      });
      return await act(place);
    } finally {
      this.users.set(commit, (this.users.get(commit) ?? 1) - 1);
    }
  }

  private async placeOf(commit: string): Promise<Place> {
    const { root, configFile, home } = this.setup;
    const ownTop = await this.repository.git(["rev-parse", "--show-toplevel"]);
    const top = path.join(home, commit);
    const within = (file: string): string =>
      path.relative(ownTop, path.join(realpathSync(root), path.relative(root, file)));
    const cwd = path.join(top, within(root));
    const making = this.making.get(commit) ?? this.make(commit, cwd, ownTop).finally(() => this.making.delete(commit));
    this.making.set(commit, making);
    await making;
    // A key may have been rotated since.
    await this.carry(top, ownTop);
    const isTracked = (await this.repository.git(["ls-files", "--", within(configFile)], top).catch(() => "")) !== "";
    return { cwd, configFile: isTracked ? path.join(top, within(configFile)) : configFile };
  }

  private async make(commit: string, cwd: string, ownTop: string): Promise<void> {
    const { repository, setup } = this;
    const top = path.join(setup.home, commit);
    if (existsSync(`${top}.ready`) && existsSync(cwd)) return;
    await repository.obtain(commit, setup.follow);
    await mkdir(setup.home, { recursive: true, mode: 0o700 });
    await this.remove(commit);
    await this.prune();
    await repository.git(["worktree", "add", "--force", "--force", "--quiet", "--detach", top, commit]);
    if (existsSync(path.join(top, ".gitmodules")))
      await repository.git(["submodule", "update", "--init", "--recursive"], top);
    await this.carry(top, ownTop);
    const project = findProject(cwd);
    if (project.root !== cwd) throw new Error("It has no Pulumi.yaml where the watcher's folder has one.");
    await install(project.programFolder, top, ownTop, setup.env, setup.signal);
    await writeFile(`${top}.ready`, "");
  }

  /** Copies the ignored files that lie in the project's folder and above it, such as keys and .env, and whatever `carry` names. */
  private async carry(top: string, ownTop: string): Promise<void> {
    const root = realpathSync(this.setup.root);
    const folders = upTo(root, ownTop);
    const listing = await this.repository.git(
      ["ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory"],
      ownTop,
    );
    const ignored = listing
      .split("\0")
      .filter((name) => name !== "" && !generated.test(name))
      .map((name) => path.join(ownTop, name))
      .filter((file) => folders.includes(path.dirname(file)) && statSync(file, { throwIfNoEntry: false })?.isFile());
    const tracked = new Set((await this.repository.git(["ls-files", "-z"], top)).split("\0"));
    for (const file of [...ignored, ...this.setup.carry.map((each) => path.resolve(root, each))]) {
      const name = path.relative(ownTop, file);
      if (name.startsWith("..")) throw new Error(`${file} is outside the repository, so it cannot be carried.`);
      const filter = (from: string, to: string): boolean =>
        !tracked.has(path.relative(ownTop, from)) && !isCopied(from, to);
      cpSync(file, path.join(top, name), { recursive: true, dereference: true, preserveTimestamps: true, filter });
    }
  }

  private async remove(commit: string): Promise<void> {
    const top = path.join(this.setup.home, commit);
    await rm(`${top}.ready`, { force: true });
    await this.repository.git(["worktree", "remove", "--force", "--force", top]).catch(() => {});
    await rm(top, { recursive: true, force: true });
  }

  private async prune(): Promise<void> {
    const { home } = this.setup;
    const order = [...this.users.keys()];
    const idle = readdirSync(home)
      .filter((name) => /^[\da-f]+$/.test(name) && !this.users.get(name))
      .map((name) => ({ name, used: order.indexOf(name), made: statSync(path.join(home, name)).mtimeMs }))
      .sort((a, b) => b.used - a.used || b.made - a.made);
    for (const { name } of idle.slice(keptCheckouts)) {
      await this.remove(name);
      this.users.delete(name);
    }
  }
}
