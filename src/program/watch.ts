// The kinds of watched value: each joins a look-up from actions/ to the program's cache.
import * as pulumi from "@pulumi/pulumi";
import {
  checkArguments,
  fields,
  filled,
  flag,
  matching,
  optional,
  type Rule,
  text,
  textThat,
} from "../actions/arguments";
import { type DownloadOptions, download } from "../actions/lookups/download";
import { commitOf } from "../actions/lookups/git";
import { type ImageOptions, imageDigest } from "../actions/lookups/image";
import { type ImageName, parseImageName } from "../actions/lookups/image-name";
import { contentDigest } from "../actions/lookups/url";
import { headerMap, isCredential, webAddress, withoutLogin } from "../actions/request";
import { digest } from "../format/fingerprint";
import type { Action, Inputs } from "../steps/action";
import { misuse } from "../steps/misuse";
import { here } from "../system/location";
import { verifiedOutput, type WatchStackOptions } from "./followed-stack";
import { activeSession } from "./session";
import type { Source } from "./watched";

export type { DownloadOptions as WatchDownloadOptions, ImageOptions as WatchImageOptions, WatchStackOptions };

export interface WatchUrlOptions {
  /** Sent with the request. */
  headers?: Record<string, string>;
}

/** Checks the arguments at the call as far as they are known, and in full before the look-up. */
function declare<Args, T>(
  kind: string,
  rules: Record<keyof Args & string, Rule>,
  given: Record<keyof Args, unknown>,
  { name, read }: Source<Args>,
): pulumi.Output<T> {
  const check = (args: Record<keyof Args, unknown>): void => checkArguments(`watch.${kind}`, rules, args);
  check(given);
  const checked: Source<Args>["name"] = (args, secretFields) => {
    check(args);
    return `${kind} ${name(args, secretFields)}`;
  };
  return activeSession().watched.declare({ name: checked, read }, given, here());
}

/** A URL for people. What may be a credential is left out, and a mark tells it from others that would look the same. */
function place(url: string, isSecret: boolean, more: unknown[] = []): string {
  const whole = withoutLogin(url);
  const shown = isSecret ? "[secret]" : whole.replace(/[?#].*/s, "");
  return shown === whole && more.length === 0 ? shown : `${shown} #${digest([whole, more]).slice(0, 8)}`;
}

const imageRules = {
  image: textThat(
    'a name with a tag and no digest, such as "debian:12" or "ghcr.io/acme/app:main"',
    (value) => parseImageName(value) !== undefined,
  ),
  options: optional(
    fields(
      {},
      {
        platform: matching('such as "linux/amd64"', /^\w+\/\w+(\/\w+)?$/),
        credentials: fields({ username: text, password: text }),
        insecure: flag,
      },
    ),
  ),
};

/** By name: the text of each function that is watched. */
const functions = new Map<string, string>();

const gitRules = {
  url: filled,
  ref: matching('the name of a branch or a tag, such as "main"', /^(?![\da-f]{40}$)[^\s\0~^:?*[\\-][^\s\0~^:?*[\\]*$/),
};

/**
 * Values from outside the program. Give one to a unit as an input, and the unit is rebuilt when it moves.
 * A run reads each once. A look-up that fails is never a change.
 */
export const watch = {
  /** What a tag points to, as a name that cannot move: "debian@sha256:…". */
  image(image: Inputs<string>, options?: Inputs<ImageOptions>): pulumi.Output<string> {
    const found = declare<{ image: string; options?: ImageOptions }, string>(
      "image",
      imageRules,
      { image, options },
      {
        name: (args, secrets) =>
          place(args.image, secrets.includes("image")) + (args.options?.platform ? ` (${args.options.platform})` : ""),
        read: (args, context) => imageDigest(parseImageName(args.image) as ImageName, args.options ?? {}, context),
      },
    );
    return pulumi
      .all([image as pulumi.Input<string>, found])
      .apply(([name, at]) => `${parseImageName(name)?.name}@${at}`);
  },

  /** The commit that a branch or a tag is at. It runs `git ls-remote`, with your own git and SSH settings. */
  git(url: Inputs<string>, ref: Inputs<string> = "HEAD"): pulumi.Output<string> {
    return declare<{ url: string; ref: string }, string>(
      "git",
      gitRules,
      { url, ref },
      {
        name: (args, secrets) =>
          `${place(args.url, secrets.includes("url"))} ${place(args.ref, secrets.includes("ref"))}`,
        read: (args, context) => commitOf(args.url, args.ref, context),
      },
    );
  },

  /** The SHA-256 of what a URL serves, in hexadecimal. Redirects are followed. */
  url(url: Inputs<string>, options?: Inputs<WatchUrlOptions>): pulumi.Output<string> {
    const rules = { url: webAddress, options: optional(fields({}, { headers: headerMap })) };
    return declare<{ url: string; options?: WatchUrlOptions }, string>(
      "url",
      rules,
      { url, options },
      {
        name: (args, secrets) =>
          place(
            args.url,
            secrets.includes("url"),
            Object.entries(args.options?.headers ?? {}).filter(([header]) => !isCredential(header)),
          ),
        read: (args, context) => contentDigest(args.url, args.options?.headers ?? {}, context),
      },
    );
  },

  /** An action that puts exactly the content with this digest in a file, or fails. `sha256` is what `watch.url` gave. */
  download(url: Inputs<string>, sha256: Inputs<string>, options: Inputs<DownloadOptions>): Action<{ bytes: number }> {
    return download({ url, sha256, options });
  },

  /** An output of another stack in the same backend. It moves only when that stack has finished a release. */
  stack<T = string>(
    stack: Inputs<string>,
    output: Inputs<string>,
    options?: Inputs<WatchStackOptions>,
  ): pulumi.Output<T> {
    const rules = {
      stack: matching('a stack\'s name, such as "staging" or "acme/app/staging"', /^\w[\w.-]*(\/[\w.-]+){0,2}$/),
      output: filled,
      options: optional(fields({}, { passphrase: text })),
    };
    return declare<{ stack: string; output: string; options?: WatchStackOptions }, T>(
      "stack",
      rules,
      { stack, output, options },
      {
        name: (args) => `${args.stack} ${args.output}`,
        read: (args, context) => verifiedOutput(args.stack, args.output, args.options ?? {}, context),
      },
    );
  },

  /** What a function returns: any JSON data but null. One name stands for one value in the whole program. */
  value<T>(name: string, read: (context: { signal: AbortSignal }) => pulumi.Input<T>): pulumi.Output<pulumi.Unwrap<T>> {
    if (typeof name !== "string" || typeof read !== "function")
      throw misuse("watch.value needs a name and a function.", 'Call it as watch.value("release", async () => …).');
    if ((functions.get(name) ?? String(read)) !== String(read))
      throw misuse(`Two different watched values are both named "${name}".`, "Rename one of them.");
    functions.set(name, String(read));
    return declare<{ name: string }, pulumi.Unwrap<T>>(
      "value",
      { name: filled },
      { name },
      {
        name: () => name,
        read: (_, { signal }) => read({ signal }),
      },
    );
  },
};
