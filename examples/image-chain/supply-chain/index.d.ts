import type { Action, Inputs } from "changeover";

/** Any action whose standard output is the name of the image that it built. */
type Build = Action<{ stdout: string }>;

export interface Signed {
  image: string;
  signature: string;
}

/** Runs the build, then `scanner` with the image's name as its last argument. A scanner that fails, fails the step. */
export function scanned(args: { build: Build; scanner: string[] }): Build;

/** Runs the build, then signs the image's name, which must hold its digest, with an Ed25519 key. */
export function signed(args: { build: Build; keyFile: string }): Action<Signed>;

/** Fails unless the key signed this image. */
export function checkSignature(args: Inputs<Signed & { publicKey: string }>): Action<void>;
