import * as pulumi from "@pulumi/pulumi";
import { localStackName } from "../steps/sandbox-settings";
import { sandboxVariable } from "../steps/stand-in";

/** In a sandbox, leads each stack reference to the stand-in that the sandbox has made for it. */
export function redirectReferences(): void {
  if (!process.env[sandboxVariable]) return;
  pulumi.runtime.registerStackTransformation(({ type, props, opts }) => {
    if (type !== "pulumi:pulumi:StackReference") return undefined;
    const name = pulumi.output(props.name).apply((given) => localStackName(given, pulumi.getProject()));
    return { props: { ...props, name }, opts };
  });
}
