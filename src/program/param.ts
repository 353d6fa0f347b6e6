import { canonical, isRecord, type Json, own, reveal, secretKey } from "../core/data";
import { flag } from "../core/rules";
import { checkOptions, misuse } from "../steps/misuse";
import { withSecretParams } from "../steps/secret-params";
import { type Session, sessionFor } from "./session";
import { keepSecret } from "./session-base";
import type { ParamChange } from "./workflow-types";

export interface ParamOptions {
  /** Masks the value in all output, and stores every input and output that holds it as a secret. */
  secret?: boolean;
}

function isData(value: unknown, parents: unknown[] = []): boolean {
  if (typeof value !== "object") return ["string", "boolean"].includes(typeof value) || Number.isFinite(value);
  if (value === null) return true;
  const isPlain = Array.isArray(value) || [Object.prototype, null].includes(Object.getPrototypeOf(value));
  const items = Object.values(value).filter((item) => item !== undefined || !isRecord(value));
  return isPlain && !parents.includes(value) && items.every((item) => isData(item, [...parents, value]));
}

/** A value that is stored with the stack. The program reads it, and workflows change it. */
export class Param<T> {
  readonly #session: Session;
  readonly #default: Json;
  readonly #secret: boolean;

  constructor(
    readonly name: string,
    defaultValue: T,
    options: ParamOptions = {},
  ) {
    this.#session = sessionFor(name);
    checkOptions(`Param "${name}"`, options, { secret: flag });
    if (this.#session.params.has(name)) throw misuse(`Two params are named "${name}".`, "Rename one of them.");
    this.#session.params.add(name);
    this.#secret = options.secret === true;
    this.#default = this.#stored(defaultValue);
    const stored = own(this.#session.link.directive.params, name) ?? null;
    keepSecret(this.#session, this.#secret ? { [secretKey]: stored } : stored);
  }

  /** The stored value, or the default if there is none. In a workflow, it is as of that point in the workflow. */
  get value(): T {
    const { playing, link } = this.#session;
    const stored = own(playing.getStore()?.replay.params ?? link.directive.params, this.name);
    return reveal(stored === undefined ? this.#default : stored) as T;
  }

  to(value: T): ParamChange {
    return { param: this.name, value: this.#stored(value) };
  }

  #stored(value: T): Json {
    if (!isData(value)) {
      throw misuse(
        `Param "${this.name}" was given a value that cannot be stored.`,
        "Use text, numbers, booleans, null, arrays and plain objects. To get the value of an Output, return it from a step.",
      );
    }
    const data: Json = JSON.parse(canonical(value));
    if (!this.#secret) return withSecretParams(data);
    keepSecret(this.#session, { [secretKey]: data });
    return { [secretKey]: data };
  }
}
