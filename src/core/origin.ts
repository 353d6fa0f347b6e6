// Where a deployment came from. Part of the stored format, and never of a fingerprint.

/** The git checkout that a program was run from. */
export interface Source {
  /** The full ID. */
  commit: string;
  /** The checkout had changes that were not committed, or files that git neither tracks nor ignores. */
  dirty: boolean;
}

export interface Origin {
  /** The user of a CI service, or else such as "alice@laptop". */
  by: string;
  /** Absent outside a git checkout. */
  source?: Source | undefined;
}

/** Such as "3f9c2d1", or "3f9c2d1+dirty". */
export function sourceLabel({ commit, dirty }: Source): string {
  return commit.slice(0, 7) + (dirty ? "+dirty" : "");
}
