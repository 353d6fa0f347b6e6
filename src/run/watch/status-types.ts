// These shapes are public, and fields are only ever added.

/** What a stack watches, and what its watcher last reported. */
export interface WatchStatus {
  /** A secret version is "[secret]". The commits of a followed branch have the name "program". */
  values: { name: string; version?: string | undefined; pinned?: string | undefined; skipped: string[] }[];
  watcher?:
    | {
        by: string;
        reportedAt: string;
        /** `silent`: its process is gone, or it has missed its hourly report. */
        state: "running" | "stopped" | "silent";
        follow?: string | undefined;
        problems: { kind: "failing" | "paused" | "given-up" | "waiting"; text: string; since: string }[];
        schedules: { task: string; next: string }[];
      }
    | undefined;
}
