import { LocalWorkspace } from "@pulumi/pulumi/automation/index.js";

/** A stack on a cloud whose inline program runs under plain Pulumi. */
export function inlineStack(cloud, program, envVars = cloud.env) {
  return LocalWorkspace.createOrSelectStack(
    { projectName: "app", stackName: "dev", program },
    { envVars, workDir: cloud.project().folder },
  );
}
