import type { Json } from "../core/data";
import { ChangeoverError } from "../core/errors";
import { Checkpoint, type PendingOperation, type StoredResource } from "../core/stack/checkpoint";
import { pulumi, type Workspace, withLazyCollector } from "./cli";
import type { Passphrase } from "./passphrase";

interface Export {
  version: number;
  deployment?: {
    secrets_providers?: { state?: { salt?: string } };
    resources?: StoredResource[];
    pending_operations?: PendingOperation[];
  } | null;
}

/** Nothing, if the export is one that Pulumi should open or complain of. */
async function openedWith(passphrase: Passphrase, sealed: Export): Promise<Export | undefined> {
  const { secrets_providers: provider, resources = [] } = sealed.deployment ?? {};
  const salt = provider?.state?.salt;
  if (!salt || !resources.every(({ urn, type, custom, id }) => urn && type && (custom || !id))) return undefined;
  return (await passphrase.reveal(sealed as unknown as Json, salt).catch(() => undefined)) as Export | undefined;
}

/** With a `passphrase`, the secrets are opened here if they can be. */
export async function exportStack(workspace: Workspace, stack: string, passphrase?: Passphrase): Promise<Checkpoint> {
  const exported = async (...flags: string[]): Promise<Export> =>
    JSON.parse(await pulumi(withLazyCollector(workspace), ["stack", "export", "--stack", stack, ...flags]));
  const opened = passphrase && (await openedWith(passphrase, await exported()));
  const { version, deployment } = opened ?? (await exported("--show-secrets"));
  if (version > 4) {
    throw new ChangeoverError(`The stack's checkpoint has version ${version}, which this changeover does not know.`, {
      code: "state-too-new",
      fix: "Upgrade: npm install changeover@latest",
    });
  }
  return new Checkpoint(deployment?.resources ?? [], deployment?.pending_operations ?? []);
}
