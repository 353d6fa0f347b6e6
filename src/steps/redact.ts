const placeholder = "[secret]";

/** Masking shorter values would hide ordinary text, and give the secret away by where it shows. */
const shortest = 4;

/** Replaces known secrets in text. */
export class Redactor {
  private readonly secrets = new Set<string>();

  /** Returns false if it was already known. Each long line of a secret is masked too, as tools reprint them apart. */
  add(secret: string): boolean {
    if (secret.length < shortest || this.secrets.has(secret)) return false;
    const lines = secret.split(/\r?\n/).filter((line) => line.trim().length >= 16);
    for (const form of [
      secret,
      secret.trim(),
      JSON.stringify(secret).slice(1, -1),
      ...lines.map((line) => line.trim()),
    ]) {
      if (form.length >= shortest) this.secrets.add(form);
    }
    return true;
  }

  redact(text: string): string {
    const spans: [number, number][] = [];
    for (const secret of this.secrets) {
      for (let at = text.indexOf(secret); at !== -1; at = text.indexOf(secret, at + 1))
        spans.push([at, at + secret.length]);
    }
    // Secrets that overlap become one placeholder, so that no part of either shows.
    let masked = "";
    let done = 0;
    for (const [start, end] of spans.sort(([a], [b]) => a - b)) {
      if (start >= done) masked += text.slice(done, start) + placeholder;
      done = Math.max(done, end);
    }
    return masked + text.slice(done);
  }

  /** For text that arrives in pieces: whatever could be the start of a secret is kept back until more comes. */
  stream(): { write(chunk: string): string; end(): string } {
    let kept = "";
    return {
      write: (chunk) => {
        const text = kept + chunk;
        const cut = this.safeLength(text);
        kept = text.slice(cut);
        return this.redact(text.slice(0, cut));
      },
      end: () => {
        const text = kept;
        kept = "";
        return this.redact(text);
      },
    };
  }

  private safeLength(text: string): number {
    let cut = text.length;
    for (const secret of this.secrets) {
      let start = text.indexOf(secret.charAt(0), Math.max(0, text.length - secret.length + 1));
      while (start !== -1 && start < cut && !secret.startsWith(text.slice(start)))
        start = text.indexOf(secret.charAt(0), start + 1);
      if (start !== -1) cut = Math.min(cut, start);
    }
    // The cut must not fall inside a whole secret either.
    for (let moved = cut < text.length; moved; ) {
      moved = false;
      for (const secret of this.secrets) {
        const start = text.indexOf(secret, Math.max(0, cut - secret.length + 1));
        if (start !== -1 && start < cut) [cut, moved] = [start, true];
      }
    }
    return cut;
  }
}
