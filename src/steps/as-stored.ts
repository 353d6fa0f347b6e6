// The types of values once `toData` has made JSON data of them.
import type * as pulumi from "@pulumi/pulumi";
import type { Json } from "../core/data";

/** What storage makes of a `T`. A Date, a bigint and bytes become text, a Set or a Map a list, and methods are lost. */
export type AsStored<T> = unknown extends T
  ? T
  : // biome-ignore lint/suspicious/noConfusingVoidType: a function that returns nothing has this type
    T extends Json | undefined | void
    ? T
    : T extends bigint | Uint8Array | RegExp | pulumi.Resource
      ? string
      : T extends pulumi.OutputInstance<infer Content> | Promise<infer Content>
        ? AsStored<Content>
        : T extends { toJSON(): infer Data }
          ? AsStored<Data>
          : T extends ReadonlyMap<infer Key, infer Item>
            ? [StoredOrNull<Key>, StoredOrNull<Item>][]
            : T extends ReadonlySet<infer Item>
              ? StoredOrNull<Item>[]
              : T extends readonly unknown[]
                ? { [Index in keyof T]: StoredOrNull<T[Index]> }
                : { [Key in keyof T as T[Key] extends (...args: never) => unknown ? never : Key]: AsStored<T[Key]> };

/** The same for an action's result or an item of a list, where `undefined` is stored as `null`. */
export type StoredOrNull<T> = unknown extends T ? T : T extends undefined ? null : AsStored<T>;
