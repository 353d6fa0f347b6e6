// What a client saw.

/** One request. Times are in milliseconds. */
export interface Sample {
  sent: number;
  ended: number;
  error?: string | undefined;
}

export interface Traffic {
  requests: number;
  failed: number;
  /** In milliseconds: the longest time from a failed request to the next one that was answered. */
  longestGap: number;
  /** In milliseconds: the longest that an answered request took. A short gap may show only here, as a resent packet. */
  slowest: number;
  /** The first few different ways in which requests failed. */
  errors: string[];
}

/** Requests overlap, so they count in the order in which they were sent. */
export function trafficIn(samples: Sample[]): Traffic {
  let [longestGap, slowest] = [0, 0];
  let gap: { from: number; to: number } | undefined;
  for (const { sent, ended, error } of samples.toSorted((a, b) => a.sent - b.sent)) {
    if (error !== undefined) gap = { from: gap?.from ?? sent, to: ended };
    else {
      longestGap = Math.max(longestGap, sent - (gap?.from ?? sent));
      slowest = Math.max(slowest, ended - sent);
      gap = undefined;
    }
  }
  if (gap) longestGap = Math.max(longestGap, gap.to - gap.from);
  const errors = samples.flatMap(({ error }) => error ?? []);
  return {
    requests: samples.length,
    failed: errors.length,
    longestGap: Math.round(longestGap),
    slowest: Math.round(slowest),
    errors: [...new Set(errors)].slice(0, 3),
  };
}
