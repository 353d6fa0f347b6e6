// Knows some secrets again by their text, in data that has lost the mark of a secret.
import { isRecord, type Json, mapValues, stringsIn } from "../core/data";
import { Redactor } from "./redact";

/** How one kind of data shows its secrets. */
export interface Marking {
  mark(secret: Json): Json;
  /** What to search in a value that can be marked only as a whole, such as an asset. Nothing for any other value. */
  contentOf(value: Json): Json[] | undefined;
}

export class SecretTexts {
  private readonly redactor = new Redactor();
  /** A text that is too short to look for still counts when it stands alone, unless it is as common as 0 or "no". */
  private readonly whole = new Set<string>();

  get isEmpty(): boolean {
    return this.whole.size === 0;
  }

  add(parts: string[]): void {
    for (const part of parts.filter(({ length }) => length > 2)) {
      this.whole.add(part);
      this.redactor.add(part);
    }
  }

  areIn(value: unknown): boolean {
    if (typeof value !== "string" && typeof value !== "number") return false;
    return this.whole.has(String(value)) || this.areWithin(String(value));
  }

  /** Marks each text and number that holds one, and each object with a key that does. */
  marked(value: Json, { mark, contentOf }: Marking): Json {
    const visit = (item: Json): Json => {
      const content = contentOf(item);
      if (content) return [...content, ...stringsIn(content)].some((each) => this.areIn(each)) ? mark(item) : item;
      if (Array.isArray(item)) return item.map(visit);
      if (!isRecord(item)) return this.areIn(item) ? mark(item) : item;
      return Object.keys(item).some((key) => this.areWithin(key)) ? mark(item) : mapValues(item, visit);
    };
    return this.isEmpty ? value : visit(value);
  }

  private areWithin(text: string): boolean {
    return !this.isEmpty && this.redactor.foundIn(text).length > 0;
  }
}
