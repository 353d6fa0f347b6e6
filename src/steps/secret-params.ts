// A secret param's value is plain, so that a program can branch on it. It is known again by its text, wherever it goes.
import { isRecord, type Json, mapValues, secretKey, unknownValue } from "../core/data";
import { Redactor } from "./redact";

export class SecretTexts {
  private readonly redactor = new Redactor();
  /** A text that is too short to look for still counts when it stands alone. */
  private readonly whole = new Set<string>();

  get isEmpty(): boolean {
    return this.whole.size === 0;
  }

  add(parts: string[]): void {
    for (const part of parts.filter(Boolean)) {
      this.whole.add(part);
      this.redactor.add(part);
    }
  }

  areIn(value: unknown): boolean {
    if (this.isEmpty || (typeof value !== "string" && typeof value !== "number")) return false;
    return this.whole.has(String(value)) || this.redactor.foundIn(String(value)).length > 0;
  }

  /** Applies `mark` to each text and number that holds one, and to each object with a key that does. */
  mark(value: Json, mark: (secret: Json) => Json, isAtom: (value: Json) => boolean): Json {
    if (this.isEmpty) return value;
    const visit = (item: Json): Json => {
      if (isAtom(item)) return item;
      if (Array.isArray(item)) return item.map(visit);
      if (!isRecord(item)) return this.areIn(item) ? mark(item) : item;
      return Object.keys(item).some((key) => this.redactor.foundIn(key).length > 0)
        ? mark(item)
        : mapValues(item, visit);
    };
    return visit(value);
  }
}

// On globalThis, so that a package with its own copy of changeover knows them too.
const shared = globalThis as { [key: symbol]: SecretTexts | undefined };
const key = Symbol.for("changeover.secretParams");

/** In the program's process: the values of its secret params, and of its workflow's secret arguments. */
export const secretParams: SecretTexts = shared[key] ?? new SecretTexts();
shared[key] = secretParams;

/** Marks whatever holds the value of a secret param as secret. */
export function withSecretParams(data: Json): Json {
  const isAtom = (item: Json): boolean =>
    isRecord(item) ? secretKey in item || item.kind === "changeover:files" : item === unknownValue;
  return secretParams.mark(data, (secret) => ({ [secretKey]: secret }), isAtom);
}
