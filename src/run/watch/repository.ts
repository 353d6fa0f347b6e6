// The git repository around the watcher's folder. The watcher adds objects, refs under refs/changeover and work trees to
// it, and touches neither its files nor its branches.
import { git } from "../../actions/lookups/git";
import { ChangeoverError, messageOf } from "../../core/errors";
import type { Source } from "../../core/origin";
import { type Repository, type Standing, short } from "../../core/watch/programs";
import { originIn } from "../origin";

export class GitRepository {
  constructor(
    private readonly folder: string,
    private readonly env: NodeJS.ProcessEnv,
    private readonly signal: AbortSignal,
  ) {}

  /** The commit that the folder is at now. */
  get source(): Source | undefined {
    return originIn(this.folder, this.env).source;
  }

  async git(args: string[], cwd: string = this.folder, limit = 600_000): Promise<string> {
    const timeout = AbortSignal.timeout(limit);
    const [env, settings] = [
      this.env as Record<string, string>,
      [["core.hooksPath", "/dev/null"]] as [string, string][],
    ];
    const output = await git(args, { cwd, env, settings }, AbortSignal.any([this.signal, timeout])).catch((error) => {
      // A remote's URL may hold a token.
      throw new Error(
        timeout.aborted ? `git ${args[0]} gave no answer.` : messageOf(error).replace(/\/\/[^/\s]*@/g, "//"),
      );
    });
    return output.replace(/\n$/, "");
  }

  private passes(...args: string[]): Promise<boolean> {
    return this.git(args).then(
      () => true,
      () => false,
    );
  }

  /** The branch's own remote, or else origin, or else the only one. */
  private async remoteOf(branch: string | undefined): Promise<string | undefined> {
    const remotes = (await this.git(["remote"])).split("\n").filter(Boolean);
    const own = branch && (await this.git(["config", "--get", `branch.${branch}.remote`]).catch(() => ""));
    return [own, "origin"].find((name) => name && remotes.includes(name)) ?? remotes[0];
  }

  private async fetch(remote: string, refspec: string, limit?: number): Promise<void> {
    // Whether one commit contains another cannot be told in a shallow clone.
    const isShallow = (await this.git(["rev-parse", "--is-shallow-repository"])) === "true";
    const flags = ["--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules", "--refmap="];
    await this.git(
      ["fetch", ...flags, ...(isShallow ? ["--unshallow"] : []), "--", remote, refspec],
      this.folder,
      limit,
    );
  }

  /** Throws unless the branch could be followed from here. */
  async checkFollowable(branch: string): Promise<void> {
    const refusal = (problem: string, fix: string): ChangeoverError =>
      new ChangeoverError(`The branch ${JSON.stringify(branch)} cannot be followed: ${problem}.`, {
        code: "not-set-up",
        fix,
      });
    const remote = this.source && (await this.remoteOf(branch));
    if (!remote)
      throw refusal(
        `${this.folder} is not in a git checkout that has a remote`,
        "Start the watcher in a clone of the repository.",
      );
    const fix = `Give the name of a branch of ${remote}, such as "main".`;
    if (!(await this.passes("check-ref-format", `refs/heads/${branch}`)))
      throw refusal("that is no branch's name", fix);
    // A remote that does not answer is waited for.
    const listing = await this.git(["ls-remote", "--", remote, `refs/heads/${branch}`], this.folder, 20_000).catch(
      () => undefined,
    );
    if (listing === "") throw refusal(`${remote} has no such branch`, fix);
  }

  /** Fetches a commit that the repository does not have. */
  async obtain(commit: string, branch: string | undefined): Promise<void> {
    const has = (): Promise<boolean> => this.passes("cat-file", "-e", `${commit}^{commit}`);
    if (await has()) return;
    const remote = await this.remoteOf(branch);
    // Not every server gives out a commit by its ID.
    if (remote)
      await this.fetch(remote, commit, 120_000).catch(() =>
        this.fetch(remote, "+refs/heads/*:refs/changeover/heads/*", 120_000),
      );
    if (!(await has()))
      throw new Error(`Neither this checkout nor its remote has ${short(commit)}. Has it been pushed?`);
  }

  private async standingOf(source: Source, deployed: string[]): Promise<Standing> {
    const standing: Standing = { ...source, lacks: [], precedes: [] };
    for (const other of deployed.filter((commit) => commit !== source.commit)) {
      if (await this.passes("merge-base", "--is-ancestor", other, source.commit)) continue;
      standing.lacks.push(other);
      if (await this.passes("merge-base", "--is-ancestor", source.commit, other)) standing.precedes.push(other);
    }
    return standing;
  }

  /** How the followed branch, or else the folder, stands to these commits. */
  async look(about: string[], branch: string | undefined): Promise<Repository> {
    if (branch === undefined) {
      const { source } = this;
      return { about, folder: source && (await this.standingOf(source, about)) };
    }
    try {
      const ref = `refs/changeover/followed/${branch}`;
      await this.fetch((await this.remoteOf(branch)) ?? "origin", `+refs/heads/${branch}:${ref}`);
      const commit = await this.git(["rev-parse", "--verify", `${ref}^{commit}`]);
      return { about, head: await this.standingOf({ commit, dirty: false }, about) };
    } catch (error) {
      return { about, error: messageOf(error) };
    }
  }
}
