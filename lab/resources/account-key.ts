import type { Kind } from "./kind.js";
import { sshKey } from "./server.js";

/** An SSH key on a cloud whose accounts take each key only once, whatever its name. */
export const accountKey: Kind = {
  ...sshKey,
  async create(resource, world): Promise<void> {
    await sshKey.create?.(resource, world);
    const { token, outputs } = resource;
    if (world.all("SshKey").some((other) => other.token === token && other.outputs.fingerprint === outputs.fingerprint))
      throw new Error("this SSH key is already in use on the account");
  },
};
