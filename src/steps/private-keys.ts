// Finds private keys in output. Nobody has declared them as secrets: a step may well have just made them.
import type { MaskingStream } from "./redact";

const begin = /BEGIN [A-Z\d ]*PRIVATE KEY(?: BLOCK)? ?-{4}|Private-Lines: \d+/;
const end = /END [A-Z\d ]*PRIVATE KEY|Private-MAC:/;
/** How PEM starts when it is in base64 once more, as in a kubeconfig. */
const encodedPem = "LS0tLS1CRUdJTi";
const starts = ["AGE-SECRET-KEY-1", encodedPem];
const tokens = new RegExp(`(${begin.source})|(${end.source})|AGE-SECRET-KEY-1\\w+|[A-Za-z\\d+/]+=*`, "g");
const hint = new RegExp(`PRIVATE KEY|Private-Lines|${starts.join("|")}`);

/** More than the longest key takes. A key whose end never comes is given up after this. */
const longest = 16 * 1024;

/** Reads output in order, and tells of each line of a private key. */
export class KeyFinder {
  private room = 0;
  private wasLong = false;

  constructor(private readonly onFound: (pieces: string[]) => void) {}

  /** `text` must not end in the middle of a word. */
  read(text: string): void {
    if (this.room <= 0 && !hint.test(text)) return;
    const pieces: string[] = [];
    // In JSON, a key's line ends are written out.
    for (const [word, opens, closes] of text.replace(/\\+[rn]/g, "\n").matchAll(tokens)) {
      const decoded = word.startsWith(encodedPem) ? Buffer.from(word.slice(0, 56), "base64").toString() : "";
      if (opens || /PRIVATE KEY/.test(decoded)) this.room = longest;
      // Only a key's last line is short.
      const isLast = this.wasLong && word.length % 4 === 0;
      const isPiece = !opens && !closes && this.room > 0 && (word.length >= 16 || isLast);
      if (isPiece || word.startsWith("AGE-")) pieces.push(word);
      this.wasLong = isPiece && word.length >= 60;
      this.room = closes || (decoded && word.length > 80) ? 0 : this.room - word.length;
    }
    if (pieces.length > 0) this.onFound(pieces);
  }

  /** Passes text on unchanged, once it has been read. It keeps back a last line that may turn out to be part of a key. */
  stream(): MaskingStream {
    let kept = "";
    const take = (text: string, cut: number): string => {
      kept = text.slice(cut);
      this.read(text.slice(0, cut));
      return text.slice(0, cut);
    };
    return {
      write: (chunk) => {
        const text = kept + chunk;
        const lineStart = Math.max(text.lastIndexOf("\n") + 1, text.lastIndexOf("\r") + 1, text.length - longest);
        const whole = take(text, lineStart);
        return this.room > 0 || hint.test(kept) ? whole : whole + take(kept, openAt(kept));
      },
      end: () => take(kept, kept.length),
    };
  }
}

/** Where the end of a line could be the first characters of a key. */
function openAt(line: string): number {
  const from = Math.max(0, line.length - 40);
  const mayOpen = (tail: string): boolean =>
    /^BEGIN [A-Z\d ]*$/.test(tail) || ["BEGIN ", "Private-Lines", ...starts].some((start) => start.startsWith(tail));
  const tails = Array.from({ length: line.length - from }, (_, index) => line.slice(from + index));
  return line.length - (tails.find(mayOpen)?.length ?? 0);
}
