// Takes a drill's stack down, however the drill ended, and finds out what is left.
import type { Failure } from "../../core/pass";
import { type Checkpoint, isManaged, type StoredResource } from "../../core/stack/checkpoint";
import { leaksIn } from "../../core/stack/leaks";
import { nameOf } from "../../core/stack/urn";
import { readStack } from "../../format/stack";
import { pulumi } from "../../pulumi/cli";
import { type DrillSession, failureOf } from "./session";
import { removeStack } from "./stacks";
import type { DrillResult } from "./types";

type Remains = Pick<DrillResult, "left" | "next" | "failures">;

function entryFor({ type, urn, id }: StoredResource, why: string): DrillResult["left"][number] {
  return { type, name: nameOf(urn), id, why };
}

async function destroy(session: DrillSession, skipRetire: string[]): Promise<Failure[]> {
  // An interrupt has stopped the drill, and must not stop this.
  const given = { release: 0, signal: undefined, options: { skipRetire, waitForLock: "10m" as const } };
  return session.run("destroy", given).then(
    ({ result }) => result.failures,
    (error) => [failureOf(error)],
  );
}

/** A retire step that fails, or a server that is protected, is no reason to keep a throwaway stack. */
async function takeDown(session: DrillSession, before: Checkpoint): Promise<Failure[]> {
  const { stack } = session;
  if (before.resources.length === 0) return [];
  if (before.resources.some(({ protect }) => protect))
    await pulumi(stack.workspace, ["state", "unprotect", "--all", "--yes", "--stack", stack.name]);
  if ((await destroy(session, [])).length === 0) return [];
  const { generations } = readStack(await stack.export()).state;
  return destroy(
    session,
    generations.map(({ id }) => id),
  );
}

export async function cleanUp(session: DrillSession): Promise<Remains> {
  const { stack } = session;
  const remains: Remains = { left: [], next: [], failures: [] };
  const keep = (): void => {
    remains.next.push({
      command: `changeover destroy --stack ${stack.name} --remove`,
      why: "deletes what the stack still has",
    });
    remains.left.push({ type: "pulumi:pulumi:Stack", name: stack.name, why: "it could not be removed" });
  };
  try {
    const before = await stack.export();
    const retained = [
      ...session.retained,
      ...before.resources.filter((each) => isManaged(each) && each.retainOnDelete),
    ];
    const byId = new Map(retained.map((resource) => [`${resource.type} ${resource.id}`, resource]));
    for (const resource of byId.values()) remains.left.push(entryFor(resource, "it has retainOnDelete"));
    for (const { type, name } of leaksIn(before))
      remains.left.push({ type, name, why: "its creation was cut short, so it may exist" });
    remains.failures = await takeDown(session, before);
    const standing = (await stack.export()).resources.filter((each) => isManaged(each) && !each.retainOnDelete);
    for (const resource of standing) remains.left.push(entryFor(resource, "it could not be deleted"));
    if (remains.failures.length + standing.length > 0) keep();
    else await removeStack(stack);
  } catch (error) {
    remains.failures.push(failureOf(error));
    keep();
  }
  return remains;
}
