import * as pulumi from "@pulumi/pulumi";
import type { Action, Inputs } from "../../steps/action";
import type { Files } from "../../steps/files";
import { secretParams } from "../../steps/secret-params";
import { isPending } from "../arguments";
import type { CommandResult } from "../tail";
import type { Connection } from "./connection";
import { type CopyOptions, type CopyResult, copy } from "./copy";
import { type RebootOptions, reboot } from "./reboot";
import { run, type SshRunOptions } from "./run";
import { checkDeletion, type UploadOptions, type UploadResult, upload } from "./upload";
import { type WriteOptions, write } from "./write";

export type {
  Connection,
  CopyOptions,
  CopyResult,
  RebootOptions,
  SshRunOptions,
  UploadOptions,
  UploadResult,
  WriteOptions,
};

/** Actions on a server, through OpenSSH. Each waits for the server to boot, and all but checks share one connection. */
export const ssh = {
  /** Runs a script as a file. A shell stops at its first failure. */
  run(connection: Inputs<Connection>, script: Inputs<string>, options?: Inputs<SshRunOptions>): Action<CommandResult> {
    return run({ connection, script, options });
  },

  /** Copies what a folder holds into `path`, or a file to `path`. Nothing is put in place until all has arrived. */
  upload(
    connection: Inputs<Connection>,
    files: pulumi.Input<Files>,
    path: Inputs<string>,
    options?: Inputs<UploadOptions>,
  ): Action<UploadResult> {
    const action = upload({ connection, files, path, options });
    checkDeletion({ files: files as Files, path: path as string, options: options as UploadOptions });
    return action;
  },

  /** Writes a rendered or secret file, whole or not at all. */
  write(
    connection: Inputs<Connection>,
    path: Inputs<string>,
    content: Inputs<string>,
    options?: Inputs<WriteOptions>,
  ): Action<{ bytes: number }> {
    const secret = isPending(content)
      ? pulumi
          .output(content)
          .apply(async (text) => secretParams.areIn(text) || pulumi.isSecret(pulumi.output(content)))
      : secretParams.areIn(content);
    return write({ connection, path, content, secret, options });
  },

  /**
   * Streams a folder from one server to another, with its owners and modes, and puts it in place once it is whole.
   * With no `from`, as `gen.previous?.host` is for a first generation, it does nothing.
   */
  copy(
    from: Inputs<Connection> | undefined,
    to: Inputs<Connection>,
    path: Inputs<string>,
    options?: Inputs<CopyOptions>,
  ): Action<CopyResult> {
    return copy({ from: from ?? false, connection: to, path, options });
  },

  /** Restarts the server, and waits until it is back. */
  reboot(connection: Inputs<Connection>, options?: Inputs<RebootOptions>): Action<void> {
    return reboot({ connection, options });
  },
};
