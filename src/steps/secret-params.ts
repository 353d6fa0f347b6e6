// A secret param's value is plain, so that a program can branch on it. It is known again by its text, wherever it goes.
import { isRecord, type Json, secretKey, unknownValue } from "../core/data";
import { SecretTexts } from "./secret-texts";

// On globalThis, so that a package with its own copy of changeover knows them too.
const shared = globalThis as { [key: symbol]: SecretTexts | undefined };
const key = Symbol.for("changeover.secretParams");

/** In the program's process: the values of its secret params, and of its workflow's secret arguments. */
export const secretParams: SecretTexts = shared[key] ?? new SecretTexts();
shared[key] = secretParams;

/** Marks whatever holds the value of a secret param as secret. */
export function withSecretParams(data: Json): Json {
  const isOpaque = (item: Json): boolean =>
    isRecord(item) ? secretKey in item || item.kind === "changeover:files" : item === unknownValue;
  return secretParams.marked(data, {
    mark: (secret) => ({ [secretKey]: secret }),
    contentOf: (item) => (isOpaque(item) ? [] : undefined),
  });
}
