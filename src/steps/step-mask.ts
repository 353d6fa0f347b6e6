// What one step may show of all that it prints, throws and returns.
import { type Json, partsOf, reveal, secretKey, secretsIn, secretValuesIn, stringsIn } from "../core/data";
import { KeyFinder } from "./private-keys";
import { type MaskingStream, Redactor } from "./redact";

/** The secrets that a whole program knows. */
export interface KnownSecrets {
  readonly redactor: Redactor;
  /** The secret texts that held no other known secret when a step was first given them. */
  readonly unexplained: Set<string>;
  mask(secrets: string[]): void;
}

export class StepMask {
  private readonly words = new Redactor();

  /**
   * Text with a secret interpolated into it is secret as a whole. If no known secret explains that,
   * any of its longer words could be the one, so all are masked, in this step alone.
   */
  constructor(
    private readonly known: KnownSecrets,
    private readonly args: Json,
  ) {
    for (const secret of stringsIn(secretValuesIn(args))) {
      if (!known.unexplained.has(secret) && known.redactor.foundIn(secret).length > 0) continue;
      known.unexplained.add(secret);
      for (const word of [...secret.split(/[\s'"]+/), ...secret.split(/[\s'"=:@;&?,<>()]+/)])
        if (word.length >= 6) this.words.add(word);
    }
    known.mask(secretsIn(args));
  }

  /** For the step's output, in this order. */
  streams(): MaskingStream[] {
    return [this.keyFinder().stream(), this.known.redactor.stream(), this.words.stream()];
  }

  redact(text: string): string {
    this.keyFinder().read(text);
    return this.words.redact(this.known.redactor.redact(text));
  }

  /** A result is secret if an argument was, since what a step prints may repeat what it was given, or if it holds one. */
  guard(result: Json, isSecret: boolean): Json {
    const parts = partsOf(reveal(result));
    if (isSecret) this.known.mask(parts);
    const text = parts.join("\n");
    const holdsSecret = this.redact(text) !== text;
    return isSecret || holdsSecret || secretValuesIn(this.args).length > 0 ? { [secretKey]: result } : result;
  }

  private keyFinder(): KeyFinder {
    return new KeyFinder((pieces) => this.known.mask(pieces));
  }
}
