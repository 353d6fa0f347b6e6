import { unescape as unescaped } from "node:querystring";
import { run } from "../process";
import { type LookupContext, splitLogin } from "./fetch";

/** Settings and variables for one git command. */
interface Setup {
  settings: [key: string, value: string][];
  env?: Record<string, string>;
}

/** Runs git with no prompt, and returns what it printed. Settings go in the environment, where other users cannot read them. */
export async function git(
  args: string[],
  { settings = [], env: given, cwd }: Partial<Setup> & { cwd?: string },
  signal: AbortSignal,
): Promise<string> {
  const first = Number(given?.GIT_CONFIG_COUNT ?? process.env.GIT_CONFIG_COUNT ?? 0);
  const env = { ...given, GIT_TERMINAL_PROMPT: "0", GIT_CONFIG_COUNT: String(first + settings.length) };
  for (const [index, [key, value]] of settings.entries())
    Object.assign(env, { [`GIT_CONFIG_KEY_${first + index}`]: key, [`GIT_CONFIG_VALUE_${first + index}`]: value });
  const output: Buffer[] = [];
  let complaint = "";
  const status = await run(
    {
      argv: ["git", ...args],
      cwd,
      env,
      stdout: (chunk) => output.push(chunk),
      stderr: (chunk) => (complaint += chunk),
    },
    signal,
  );
  if (status !== 0) throw new Error(complaint.trim().slice(0, 1000) || `git ended with ${status}.`);
  return Buffer.concat(output).toString();
}

/** A user's name in a URL may be a token. One that is shorter than this is a name, and masking it would garble logs. */
const shortestToken = 16;

/**
 * The ways to log in, in git's own order. Git hands a URL to its transport as an argument, so the login is taken out of it.
 * A user with no password is first tried as it is, and then left to the credential helpers.
 */
async function loginsFor(given: string, context: LookupContext): Promise<{ url: string; setups: Setup[] }> {
  const { username = "", password = "" } = /^https?:\/\//i.test(given) ? new URL(given) : {};
  if (!username && !password) return { url: given, setups: [{ settings: [] }] };
  const isSecret = password !== "" || username.length >= shortestToken;
  const { url, authorization } = splitLogin(given, isSecret ? context : { mask: () => {} });
  const headers = await git(["config", "--get-regexp", "^http\\..*extraheader$"], {}, context.signal).catch(() => "");
  const header = `http.${url.href}.extraHeader`;
  // A server refuses two logins. An empty value drops the headers before it, such as the token of a CI checkout.
  const dropped: Setup["settings"] = / authorization:/i.test(headers) ? [[header, ""]] : [];
  const own: Setup = { settings: [...dropped, [header, `Authorization: ${authorization}`]] };
  const named: Setup = { settings: [[`credential.${url.origin}.username`, unescaped(username)]] };
  return { url: url.href, setups: password ? [own] : [own, named] };
}

/** The commit that a branch, a tag or a full ref names. */
export async function commitOf(given: string, ref: string, context: LookupContext): Promise<string> {
  const { url, setups } = await loginsFor(given, context);
  const names = ref === "HEAD" || ref.startsWith("refs/") ? [ref] : [`refs/heads/${ref}`, `refs/tags/${ref}`];
  const list = (setup: Setup): Promise<string> =>
    git(["ls-remote", "--", url, ...names.flatMap((name) => [name, `${name}^{}`])], setup, context.signal);
  const [first, second] = setups as [Setup, Setup?];
  const listing = await list(first).catch((error) => (second ? list(second) : Promise.reject(error)));
  const commits = new Map(listing.split("\n").map((line) => line.split("\t").reverse() as [string, string]));
  // An annotated tag is an object of its own, and NAME^{} is its commit.
  const [commit, other] = names.flatMap((name) => commits.get(`${name}^{}`) ?? commits.get(name) ?? []);
  if (!commit) throw new Error(`The repository has no branch or tag "${ref}".`);
  if (other && other !== commit) throw new Error(`"${ref}" is both a branch and a tag. Write ${names.join(" or ")}.`);
  return commit;
}
