import type { language } from "./sdk";

/** The configuration that a program was given, without other namespaces' secrets: a provider's may be new in each run. */
export function ownConfig(request: language.RunRequest): Record<string, string> {
  const isOwn = ([key]: [string, string]): boolean =>
    key.startsWith(`${request.getProject()}:`) || !request.getConfigsecretkeysList().includes(key);
  return Object.fromEntries(request.getConfigMap().toArray().filter(isOwn));
}
