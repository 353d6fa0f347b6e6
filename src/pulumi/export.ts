import { ChangeoverError } from "../core/errors";
import { Checkpoint, type PendingOperation, type StoredResource } from "../core/stack/checkpoint";
import { pulumi, type Workspace, withLazyCollector } from "./cli";

interface Export {
  version: number;
  deployment?: { resources?: StoredResource[]; pending_operations?: PendingOperation[] };
}

export async function exportStack(workspace: Workspace, stack: string): Promise<Checkpoint> {
  const text = await pulumi(withLazyCollector(workspace), ["stack", "export", "--stack", stack, "--show-secrets"]);
  const { version, deployment }: Export = JSON.parse(text);
  if (version > 4) {
    throw new ChangeoverError(`The stack's checkpoint has version ${version}, which this changeover does not know.`, {
      fix: "Upgrade: npm install changeover@latest",
    });
  }
  return new Checkpoint(deployment?.resources ?? [], deployment?.pending_operations ?? []);
}
