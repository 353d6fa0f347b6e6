import type { Properties } from "../cloud/record.js";
import { defineKind, type Kind } from "./kind.js";
import { type ServerInputs, server } from "./server.js";

interface Shape extends Pick<Kind, "inputs" | "outputs"> {
  /** The cloud's inputs, in the lab's own terms. */
  asServer(inputs: Properties): Record<keyof ServerInputs & ("name" | "size" | "sshKeys" | "userData"), unknown>;
  outputsAt(address: string, inputs: Properties): Properties;
}

/** A lab server under another cloud's names for its inputs and outputs. */
export function cloudServer({ inputs, outputs, asServer, outputsAt }: Shape): Kind {
  const translated = (given: Properties): ServerInputs => asServer(given) as ServerInputs;
  return {
    ...defineKind(server),
    inputs,
    outputs,
    autoName: "name" in inputs,
    async create(resource, world): Promise<void> {
      const built = { ...resource, inputs: translated(resource.inputs) };
      await server.create(built, world);
      resource.machine = built.machine;
      resource.outputs = { ...built.outputs, ...outputsAt(String(built.outputs.address), resource.inputs) };
    },
    update: (resource, next, world) =>
      server.update({ ...resource, inputs: translated(resource.inputs) }, translated(next), world),
  };
}
