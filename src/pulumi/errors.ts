// What the Pulumi CLI's failures mean, and what to do about each.
import { tmpdir } from "node:os";
import { ChangeoverError } from "../core/errors";
import { isOutOfRoom } from "../system/room";

/** An error of the CLI itself, as opposed to one in a deployment. */
export class PulumiError extends ChangeoverError {
  /** The stack that the command was for. */
  stackName: string | undefined;

  constructor(
    readonly kind: "locked" | "no stack" | "passphrase" | "other",
    readonly stderr: string,
    ...[message, details]: ConstructorParameters<typeof ChangeoverError>
  ) {
    super(message, details);
  }
}

export function errorFrom(stderr: string, stackName: string | undefined): PulumiError {
  return Object.assign(classify(stderr, stackName), { stackName });
}

function classify(stderr: string, stack: string | undefined): PulumiError {
  const said = (/^error: ([\s\S]*)/m.exec(stderr)?.[1] ?? stderr).trim().slice(0, 2000);
  if (/the stack is currently locked by|^error: .*\[409\] .*update/im.test(stderr)) {
    return new PulumiError("locked", stderr, said, { exitCode: 3 });
  }
  if (/no space left on device|disk quota exceeded/i.test(stderr)) {
    return new PulumiError("other", stderr, `A disk is full. Pulumi says: ${said}`, {
      code: "disk-full",
      fix: "Make room there, then run the same command again.",
      exitCode: 1,
    });
  }
  if (/no stack named|stack .* not found/i.test(stderr))
    return new PulumiError("no stack", stderr, said, { code: "not-found" });
  if (/passphrase must be set/.test(stderr)) {
    return new PulumiError("other", stderr, "The stack's secrets need a passphrase, and none is set.", {
      code: "not-set-up",
      fix: "Set PULUMI_CONFIG_PASSPHRASE, or PULUMI_CONFIG_PASSPHRASE_FILE.",
    });
  }
  if (/incorrect passphrase/.test(stderr)) {
    return new PulumiError("passphrase", stderr, "The passphrase does not open this stack.", {
      code: "not-set-up",
      fix: "Correct PULUMI_CONFIG_PASSPHRASE.",
    });
  }
  if (/PULUMI_ACCESS_TOKEN must be set|not logged in/.test(stderr)) {
    return new PulumiError("other", stderr, "Pulumi is not logged in to a backend.", {
      code: "not-set-up",
      fix: "Run `pulumi login`, or `pulumi login --local` to keep state on this machine.",
    });
  }
  if (
    /snapshot integrity|failed to load checkpoint|unexpected end of JSON|invalid character|could not deserialize|failed to decrypt/i.test(
      stderr,
    )
  ) {
    return new PulumiError("other", stderr, `The stored state of stack ${stack} is damaged. Pulumi says: ${said}`, {
      fix: "Restore an earlier checkpoint of that stack, and of no other. A self-managed backend keeps the last one beside it with the ending .bak, and older ones under .pulumi/history.",
      exitCode: 4,
    });
  }
  if (/validating stack config|missing configuration value|Pulumi\.[^ ]*ya?ml/.test(stderr))
    return new PulumiError("other", stderr, `Pulumi says: ${said}`);
  return new PulumiError("other", stderr, `Pulumi says: ${said}`, {
    code: "backend-failed",
    fix: "Check that the backend can be reached and written (`pulumi whoami -v`), then run the same command again.",
    exitCode: 1,
  });
}

export function tempIsFull(): ChangeoverError {
  return new ChangeoverError(`The temporary folder ${tmpdir()} is full, and Pulumi writes its events there.`, {
    code: "disk-full",
    fix: "Make room there, or set TMPDIR to another folder. Then run the same command again.",
    exitCode: 1,
  });
}

export function backendIsFull(folder: string): ChangeoverError {
  return new ChangeoverError(`The disk that holds the backend, ${folder}, is full.`, {
    code: "disk-full",
    fix: "Make room there, then run the same command again.",
    exitCode: 1,
  });
}

/** Explains an error of the file system, if this machine's disks are the cause. */
export function diskError(error: unknown): ChangeoverError | undefined {
  // A failed write names no file, and nearly all that the command itself writes is temporary.
  const { path: file = tmpdir(), syscall, code } = Object(error) as NodeJS.ErrnoException;
  if (isOutOfRoom(error) && file.startsWith(tmpdir())) return tempIsFull();
  if (isOutOfRoom(error))
    return new ChangeoverError(`The disk that holds ${file} is full.`, {
      code: "disk-full",
      fix: "Make room there.",
      exitCode: 1,
    });
  if (syscall !== "mkdtemp") return undefined;
  return new ChangeoverError(`The temporary folder ${tmpdir()} cannot be written (${code}).`, {
    code: "not-set-up",
    fix: "Set TMPDIR to a folder that can.",
  });
}
