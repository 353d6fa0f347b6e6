// How a set of URNs is spelt as `--target` patterns. In them `*` stands for anything but a colon, and `**` for anything.
import { chainOf } from "../stack/urn";

const anyStack = "urn:pulumi:*::*::";

const compiled = new Map<string, RegExp>();

function matcherOf(pattern: string): RegExp {
  let matcher = compiled.get(pattern);
  if (!matcher) {
    const escaped = pattern.replace(/[\\^$.+?()[\]{}|]/g, "\\$&");
    matcher = new RegExp(`^${escaped.replace(/\*\*?/g, (stars) => (stars === "*" ? "[^:]*" : ".*"))}$`);
    if (compiled.size > 10_000) compiled.clear();
    compiled.set(pattern, matcher);
  }
  return matcher;
}

export class Targets {
  private readonly matchers: RegExp[];
  private readonly answers = new Map<string, boolean>();

  /** `stubbed` count as left out whatever matches them, because the engine can be sent their stubs to no effect. */
  constructor(
    readonly patterns: string[],
    stubbed: string[] = [],
  ) {
    this.matchers = patterns.map(matcherOf);
    for (const urn of stubbed) this.answers.set(urn, false);
  }

  has(urn: string): boolean {
    const known = this.answers.get(urn) ?? this.matchers.some((matcher) => matcher.test(urn));
    this.answers.set(urn, known);
    return known;
  }

  get args(): string[] {
    return this.patterns.flatMap((pattern) => ["--target", pattern]);
  }
}

/**
 * One URN. As a pattern, because the engine fails an update that lists a plain URN which it never meets.
 * There is no escape for a `*` in the URN, so such a pattern takes in its neighbours too.
 */
export function exactly(urn: string): string {
  return urn.replace(/^urn:/, "urn*:");
}

export function ofType(type: string): string {
  return `${anyStack}${type}::**`;
}

export function generationPatterns(type: string): string[] {
  return [`${anyStack}**$${type}::**`, `${anyStack}**$${type}$**`];
}

const lowerCase = [..."abcdefghijklmnopqrstuvwxyz"];
const initials = [...lowerCase, ..."ABCDEFGHIJKLMNOPQRSTUVWXYZ"];

/**
 * Patterns for the `known` resources and for nearly any that may yet be declared, and for none of the `untouched`
 * but those that a `*` in a known name takes in. There is no "all but" that every CLI has, so this lists the beginnings
 * of a type that no untouched resource has, and counts colons: a type has at most two.
 */
export function allBut(untouched: string[], known: string[]): string[] {
  const chains = [...new Set(untouched.map(chainOf))];
  const isFree = (beginning: string): boolean => !chains.some((chain) => chain.startsWith(beginning));
  const isSafe = (type: string): boolean => !chains.some((chain) => matcherOf(type).test(chain));
  const beginnings: string[] = [];
  const types: string[] = [];
  for (const prefix of ["", ...new Set(known.map((urn) => `${chainOf(urn)}$`))].sort()) {
    if (beginnings.some((above) => prefix.startsWith(above))) continue;
    if (isFree(prefix)) {
      beginnings.push(prefix);
      continue;
    }
    types.push(...["*", "*:*", "*:*:*"].map((type) => prefix + type).filter(isSafe));
    if (/changeover:[^$]*\$$/.test(prefix)) continue;
    for (const first of initials.map((letter) => prefix + letter))
      beginnings.push(...(isFree(first) ? [first] : lowerCase.map((letter) => first + letter).filter(isFree)));
  }
  const rest = known.filter((urn) => {
    const chain = chainOf(urn);
    return !beginnings.some((each) => chain.startsWith(each)) && !types.some((type) => matcherOf(type).test(chain));
  });
  return [
    ...beginnings.map((beginning) => `${anyStack}${beginning}**`),
    ...types.map(ofType),
    ...new Set(rest.map((urn) => (isSafe(chainOf(urn)) ? ofType(chainOf(urn)) : exactly(urn)))),
  ];
}
