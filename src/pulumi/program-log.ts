// `pulumi.log` talks to the engine, and a program goes on after its update has ended.
import { serve } from "./proxy";
import { EngineService, engine } from "./sdk";
import type { Update } from "./update";

/** Offers the engine's service on the update's own server. What is logged after the update goes to `onLate`. */
export function relayLog(update: Update, onLate: (text: string, isProblem: boolean) => void): void {
  serve(update.server, EngineService, async (name, path, request, metadata) => {
    const entry = name === "log" ? engine.LogRequest.deserializeBinary(request) : undefined;
    // Pulumi shows debug lines only with a flag that changeover never gives.
    if (entry?.getSeverity() === engine.LogSeverity.DEBUG) return Buffer.alloc(0);
    if (!entry || !update.hasEnded) return update.engine.call(path, request, metadata);
    if (!entry.getEphemeral()) onLate(entry.getMessage(), entry.getSeverity() !== engine.LogSeverity.INFO);
    return Buffer.alloc(0);
  });
}
