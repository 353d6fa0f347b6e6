import { formsOf, secretsWithin } from "./secret-forms";

const placeholder = "[secret]";

/** Masking shorter values would hide ordinary text, and give the secret away by where it shows. */
const shortest = 4;

/** Tools break base64 into lines of this many characters or more. */
const wrapWidth = 60;
const wrapping = new RegExp(`[\\r\\n](?<=[\\w+/-]{${wrapWidth}}.)[\\r\\n ]*`, "gs");

type Span = [start: number, end: number];

/** Text that arrives in pieces. Whatever could be the start of a secret is kept back until more comes. */
export interface MaskingStream {
  write(chunk: string): string;
  end(): string;
}

/** One way to read a text. `place` gives where a character of `text` is in the original. */
interface View {
  text: string;
  place(index: number): number;
}

/** The text as it is, and with its wrapped lines joined. `before` is what came just before it. */
function viewsOf(text: string, before: string): View[] {
  const plain = { text, place: (index: number): number => index };
  const breaks: { at: number; length: number }[] = [];
  let removed = 0;
  const joined = (before + text).replace(wrapping, (found, offset: number) => {
    if (offset < before.length) return found;
    breaks.push({ at: offset - before.length - removed, length: found.length });
    removed += found.length;
    return "";
  });
  const place = (index: number): number =>
    breaks.reduce((sum, { at, length }) => sum + (at <= index ? length : 0), index);
  return removed === 0 ? [plain] : [plain, { text: joined.slice(before.length), place }];
}

function masked(text: string, spans: Span[]): string {
  const shown = spans.map(([start], index) => text.slice(spans[index - 1]?.[1] ?? 0, start) + placeholder);
  return shown.join("") + text.slice(spans.at(-1)?.[1] ?? 0);
}

/** Replaces known secrets in text, in any of their usual encodings. */
export class Redactor {
  private readonly secrets = new Set<string>();
  private readonly forms = new Set<string>();

  /** Returns false if it was already known. Each long line of a secret is masked too, as tools reprint them apart. */
  add(secret: string): boolean {
    if (secret.trim().length < shortest || this.secrets.has(secret)) return false;
    this.secrets.add(secret);
    const lines = secret.split("\n").map((line) => line.trim());
    for (const form of [...formsOf(secret), ...lines.filter((line) => line.length >= 16)])
      if (form.length >= shortest) this.forms.add(form);
    for (const part of secretsWithin(secret)) this.add(part);
    return true;
  }

  /** With `least`, only what is at least that long is masked. */
  redact(text: string, least = 0): string {
    const spans = this.spansIn(viewsOf(text, ""));
    return masked(
      text,
      spans.filter(([start, end]) => end - start >= least),
    );
  }

  /** What `redact` would replace. */
  foundIn(text: string): string[] {
    return this.spansIn(viewsOf(text, "")).map((span) => text.slice(...span));
  }

  stream(): MaskingStream {
    let [before, kept] = ["", ""];
    const take = (text: string, isLast: boolean): string => {
      const views = viewsOf(text, before);
      const spans = this.spansIn(views);
      const open = isLast ? text.length : Math.min(...views.map((view) => this.openAt(view) ?? text.length));
      // The cut must not fall inside a whole secret either.
      const cut = spans.find(([start, end]) => start < open && open < end)?.[0] ?? open;
      const done = text.slice(0, cut);
      [before, kept] = [(before + done.slice(-wrapWidth)).slice(-wrapWidth), text.slice(cut)];
      return masked(
        done,
        spans.filter(([start]) => start < cut),
      );
    };
    return { write: (chunk) => take(kept + chunk, false), end: () => take(kept, true) };
  }

  /** Secrets that overlap become one span, so that no part of either shows. */
  private spansIn(views: View[]): Span[] {
    const found: Span[] = [];
    for (const { text, place } of views) {
      for (const form of this.forms) {
        for (let at = text.indexOf(form); at !== -1; at = text.indexOf(form, at + 1))
          found.push([place(at), place(at + form.length - 1) + 1]);
      }
    }
    const spans: Span[] = [];
    for (const [start, end] of found.sort(([a], [b]) => a - b)) {
      const last = spans.at(-1);
      if (last && start < last[1]) last[1] = Math.max(last[1], end);
      else spans.push([start, end]);
    }
    return spans;
  }

  /** Where the text's end begins to be the start of a secret. */
  private openAt({ text, place }: View): number | undefined {
    let cut = text.length;
    for (const form of this.forms) {
      let start = text.indexOf(form.charAt(0), Math.max(0, text.length - form.length + 1));
      while (start !== -1 && start < cut && !form.startsWith(text.slice(start)))
        start = text.indexOf(form.charAt(0), start + 1);
      if (start !== -1) cut = Math.min(cut, start);
    }
    return cut < text.length ? place(cut) : undefined;
  }
}
