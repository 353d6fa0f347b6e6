// An output of another stack, once that stack has verified all that it runs.
import * as pulumi from "@pulumi/pulumi";
import type { LookupContext } from "../actions/lookups/fetch";
import { run } from "../actions/process";
import { beforeUnfinished } from "../core/baseline";
import { own } from "../core/data";
import { ChangeoverError } from "../core/errors";
import { Checkpoint } from "../core/stack/checkpoint";
import type { Stored } from "../core/stack/stored";
import { plain, secretStrings } from "../core/stack/values";
import { liveIn, recordOf, stateOf } from "../core/state";
import { readStack } from "../format/stack";

export interface WatchStackOptions {
  /** That of the other stack's secrets, if it is not this stack's. */
  passphrase?: string;
}

/** A stack stores outputs in the middle of a roll, and after a failure if another unit went live. */
function doubtAbout({ state }: Stored): string | undefined {
  const { ledger, generations } = state;
  const unsettled = generations.find(
    (each) =>
      recordOf(state, each.slot)?.switching ||
      !liveIn(state, each.slot) ||
      ["tainted", "verified", "updating"].includes(stateOf(state, each)),
  );
  if (beforeUnfinished(ledger) || state.interrupted) return "its last run has not finished";
  if (ledger.rolledBack) return "it has been rolled back";
  return unsettled && `${unsettled.id} is not settled`;
}

/** A name with no organization or project is a sibling of this stack. */
function fullName(name: string): string {
  return name.includes("/") ? name : `${pulumi.getOrganization()}/${pulumi.getProject()}/${name}`;
}

async function exportOf(name: string, { passphrase }: WatchStackOptions, { signal }: LookupContext): Promise<Stored> {
  const chunks: Buffer[] = [];
  let complaint = "";
  const status = await run(
    {
      argv: ["pulumi", "stack", "export", `--stack=${fullName(name)}`, "--show-secrets", "--non-interactive"],
      cwd: pulumi.runtime.getRootDirectory(),
      env: {
        PULUMI_SKIP_UPDATE_CHECK: "true",
        ...(passphrase !== undefined && { PULUMI_CONFIG_PASSPHRASE: passphrase }),
      },
      stdout: (chunk) => chunks.push(chunk),
      stderr: (chunk) => (complaint += chunk),
    },
    signal,
  );
  if (status !== 0)
    throw new Error(
      complaint
        .trim()
        .replace(/^error: /, "")
        .slice(0, 1000) || `Pulumi ended with ${status}.`,
    );
  const { deployment } = JSON.parse(Buffer.concat(chunks).toString());
  return readStack(new Checkpoint(deployment?.resources ?? [], deployment?.pending_operations ?? []));
}

export async function verifiedOutput(
  name: string,
  output: string,
  options: WatchStackOptions,
  context: LookupContext,
): Promise<unknown> {
  if (options.passphrase) context.mask(options.passphrase);
  const stored = await exportOf(name, options, context);
  const doubt = doubtAbout(stored);
  if (doubt) {
    const fix = `Bring stack ${name} to a release that works.`;
    throw new ChangeoverError(`That stack has nothing verified to give: ${doubt}.`, {
      code: "not-verified",
      fix,
      exitCode: 1,
    });
  }
  const outputs = stored.checkpoint.root?.outputs ?? {};
  const value = own(outputs, output);
  if (value === undefined)
    throw new Error(`That stack has no such output. It has ${Object.keys(outputs).join(", ") || "none"}.`);
  return secretStrings(value).length > 0 ? pulumi.secret(plain(value)) : plain(value);
}
