import { mkdirSync, mkdtempSync } from "node:fs";
import { join } from "node:path";
import { startDaemon, stopDaemon } from "../system.js";

export interface S3 {
  /** On the gateway, so servers reach it too. */
  endpoint: string;
  /** Each folder in it is a bucket, and each file an object. It sees a change made here within a second. */
  folder: string;
  accessKey: string;
  secretKey: string;
  /** Credentials and region for AWS clients, Pulumi among them. */
  env: Record<string, string>;
  /** The PULUMI_BACKEND_URL that keeps state in a bucket. */
  backendUrl(bucket?: string): string;
  stop(): Promise<void>;
}

export interface S3Options {
  /** ["state"] by default. */
  buckets?: string[];
  /** Asks for no credentials. */
  anonymous?: boolean;
}

/** Starts `rclone serve s3`. */
export async function startS3(parent: string, address: string, options: S3Options): Promise<S3> {
  const folder = mkdtempSync(join(parent, "s3-"));
  for (const bucket of options.buckets ?? ["state"]) mkdirSync(join(folder, bucket));
  const [accessKey, secretKey] = ["lab-access-key", "lab-secret-key"];
  // With no cache at all, rclone spins on its expiry timer.
  const command = ["rclone", "serve", "s3", folder, "--addr", `${address}:0`, "--config", "", "--dir-cache-time", "1s"];
  if (!options.anonymous) command.push("--auth-key", `${accessKey},${secretKey}`);
  const listening = /(http:\/\/[\d.]+:\d+)\//;
  const daemon = await startDaemon(command, listening);
  const endpoint = String(listening.exec(daemon.output)?.[1]);
  return {
    endpoint,
    folder,
    accessKey,
    secretKey,
    env: {
      AWS_ACCESS_KEY_ID: accessKey,
      AWS_SECRET_ACCESS_KEY: secretKey,
      AWS_REGION: "us-east-1",
      AWS_EC2_METADATA_DISABLED: "true",
    },
    backendUrl: (bucket = "state") => `s3://${bucket}?endpoint=${endpoint}&s3ForcePathStyle=true&region=us-east-1`,
    stop: () => stopDaemon(daemon),
  };
}
