// `--target` patterns. In them `*` stands for anything but a colon, and `**` for anything.
import { chainOf } from "../core/stack/urn";

const anyStack = "urn:pulumi:*::*::";

export class Targets {
  private readonly matchers: RegExp[];

  constructor(readonly patterns: string[]) {
    const escaped = (text: string): string => text.replace(/[\\^$.+?()[\]{}|]/g, "\\$&");
    this.matchers = patterns.map(
      (pattern) =>
        new RegExp(`^${escaped(pattern).replace(/\*\*?/g, (stars) => (stars === "*" ? "[^:]*" : ".*"))}$`, "s"),
    );
  }

  has(urn: string): boolean {
    return this.matchers.some((matcher) => matcher.test(urn));
  }

  get args(): string[] {
    return this.patterns.flatMap((pattern) => ["--target", pattern]);
  }
}

/** One URN. As a pattern, because the engine fails an update that lists a plain URN which it never meets. */
export function exactly(urn: string): string {
  return urn.replace(/^urn:/, "urn*:");
}

export function ofType(type: string): string {
  return `${anyStack}${type}::**`;
}

export function generationPatterns(type: string): string[] {
  return [`${anyStack}**$${type}::**`, `${anyStack}**$${type}$**`];
}

/**
 * Patterns for the `known` resources and for any that may yet be declared beside or under them, and for none of the
 * `untouched`. There is no "all but" before CLI 3.158, so this counts colons: a type has at most two.
 */
export function allBut(untouched: string[], known: string[]): string[] {
  const isSafe = (pattern: string): boolean => {
    const targets = new Targets([pattern]);
    return !untouched.some((urn) => targets.has(urn));
  };
  const patterns: string[] = [];
  const covered: string[] = [];
  for (const prefix of ["", ...new Set(known.map((urn) => `${chainOf(urn)}$`))].sort()) {
    if (covered.some((above) => prefix.startsWith(above))) continue;
    if (isSafe(`${anyStack}${prefix}**`)) {
      patterns.push(`${anyStack}${prefix}**`);
      covered.push(prefix);
    } else patterns.push(...["*", "*:*", "*:*:*"].map((type) => ofType(prefix + type)).filter(isSafe));
  }
  const wide = new Targets(patterns);
  const rest = known.filter((urn) => !wide.has(urn));
  return [
    ...patterns,
    ...new Set(rest.map((urn) => (isSafe(ofType(chainOf(urn))) ? ofType(chainOf(urn)) : exactly(urn)))),
  ];
}
