import type { EngineFault } from "../../core/scope/faults";
import type { EngineEvent } from "../../pulumi/engine-events";

export interface Remark {
  urn: string | undefined;
  severity: string;
  message: string;
}

/** What a provider, a policy or the program said through the engine. */
export function remarkIn({ policyEvent: policy, diagnosticEvent: diagnostic }: EngineEvent): Remark | undefined {
  const severity = policy ? (policy.enforcementLevel === "mandatory" ? "error" : "warning") : diagnostic?.severity;
  const message = (policy ?? diagnostic)?.message.replace(/<\{%.*?%\}>/g, "").trim();
  const noise =
    /^(update|preview|refresh|destroy) (failed|canceled)$|pending (CREATE )?operations|^using pulumi-resource-\S+ from \$PATH/;
  if (!severity || !message || severity === "debug" || diagnostic?.ephemeral || noise.test(message)) return undefined;
  return { urn: policy?.resourceUrn || diagnostic?.urn || undefined, severity, message };
}

export class Faults {
  private readonly errors: Remark[] = [];
  private readonly failedOps = new Map<string, string>();

  get list(): EngineFault[] {
    return this.errors.map(({ urn, message }) => ({ urn, message, op: this.failedOps.get(urn ?? "") }));
  }

  hear(event: EngineEvent): void {
    const failed = event.resOpFailedEvent?.metadata;
    if (failed) this.failedOps.set(failed.urn, failed.op);
    const remark = remarkIn(event);
    if (remark?.severity === "error") this.errors.push(remark);
  }
}
