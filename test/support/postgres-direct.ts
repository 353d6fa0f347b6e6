// Plays the PostgreSQL workflows on real lab servers with no Pulumi and no journal, which takes seconds and not minutes.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { parseDuration } from "../../src/core/duration";
import { ChangeoverError, ssh } from "../../src/index";
import { generation } from "./action-context";

export const exampleFile = (path: string) => readFileSync(join(import.meta.dirname, "../../examples", path), "utf8");
export const login = (cloud, { address }) => ({ host: address, user: "root", privateKey: cloud.key.privateKey });

/**
 * Runs a workflow's function, and its handlers if it fails before the commit. Gives the steps that began, and the error.
 * `before` has a function for some steps' names, which runs once. A handler that fails makes this throw.
 */
export async function play(
  workflow,
  { before = {}, apply = (_changes) => {}, approve = undefined, outputs = {} } = {},
) {
  const gen = generation();
  const [steps, handlers, hooks] = [[], [], new Map(Object.entries(before))];
  let committed = false;

  async function attempt(name, work, { timeout = "2m" } = {}, polls = false) {
    steps.push(name);
    const hook = hooks.get(name);
    hooks.delete(name);
    await hook?.();
    const signal = AbortSignal.timeout(Math.min(parseDuration(timeout, name), 120_000));
    const context = { signal, log() {}, run: (action) => gen.run(action, signal) };
    for (;;) {
      try {
        return await (typeof work === "function" ? work(context) : context.run(work));
      } catch (error) {
        if (polls && !signal.aborted && !ChangeoverError.is(error)) await sleep(250);
        else
          throw Object.assign(new Error(`${name}: ${error.message} ${error.fix ?? ""}`), { timedOut: signal.aborted });
      }
    }
  }

  const wf = {
    step: attempt,
    check: (name, work, options) => attempt(name, work, options, true),
    outputs: async () => outputs,
    plan: async (changes) => changes,
    apply: async (changes) => apply(changes, steps),
    approve: (_name, question) => approve(question),
    onAbort: (_name, handler) => handlers.unshift(handler),
    commit: async () => (committed = true),
  };
  try {
    const error = await workflow(wf).then(
      () => undefined,
      ({ message }) => message,
    );
    if (error && !committed) for (const handler of handlers) await handler();
    if (hooks.size > 0) throw new Error(`It never came to ${[...hooks.keys()]}: ${error}`);
    return { steps, error };
  } finally {
    await gen.endPass();
  }
}

/** Runs one piece of work as a step, and gives its error. */
export async function errorOf(work) {
  return (await play((wf) => wf.step("step", work))).error;
}

/** Runs an example's install.sh on a server. */
export async function install(cloud, server, example: string, env) {
  const error = await errorOf(ssh.run(login(cloud, server), exampleFile(`${example}/install.sh`), { env }));
  if (error) throw new Error(error);
}

/** The names of the obstacles in a refusal. */
export const named = (error: string | undefined) => [...(error ?? "").matchAll(/\n(.*?): /g)].map(([, name]) => name);
