import { run } from "../process";
import { type LookupContext, splitLogin } from "./fetch";

/** The commit that a branch, a tag or a full ref names. */
export async function commitOf(given: string, ref: string, context: LookupContext): Promise<string> {
  const login = /^https?:\/\//i.test(given) ? splitLogin(given, context) : undefined;
  const url = login?.url.href ?? given;
  const env: Record<string, string> = { GIT_TERMINAL_PROMPT: "0" };
  if (login?.authorization) {
    // In the environment, because git hands the URL to its helper as an argument.
    const index = Number(process.env.GIT_CONFIG_COUNT ?? 0);
    env.GIT_CONFIG_COUNT = String(index + 1);
    env[`GIT_CONFIG_KEY_${index}`] = `http.${login.url.origin}.extraHeader`;
    env[`GIT_CONFIG_VALUE_${index}`] = `Authorization: ${login.authorization}`;
  }
  const names = ref === "HEAD" || ref.startsWith("refs/") ? [ref] : [`refs/heads/${ref}`, `refs/tags/${ref}`];
  let [listing, complaint] = ["", ""];
  const status = await run(
    {
      argv: ["git", "ls-remote", "--", url, ...names.flatMap((name) => [name, `${name}^{}`])],
      env,
      stdout: (chunk) => (listing += chunk),
      stderr: (chunk) => (complaint += chunk),
    },
    context.signal,
  );
  if (status !== 0) throw new Error(complaint.trim().slice(0, 1000) || `git ended with ${status}.`);
  const commits = new Map(listing.split("\n").map((line) => line.split("\t").reverse() as [string, string]));
  // An annotated tag is an object of its own, and NAME^{} is its commit.
  const [commit, other] = names.flatMap((name) => commits.get(`${name}^{}`) ?? commits.get(name) ?? []);
  if (!commit) throw new Error(`The repository has no branch or tag "${ref}".`);
  if (other && other !== commit) throw new Error(`"${ref}" is both a branch and a tag. Write ${names.join(" or ")}.`);
  return commit;
}
