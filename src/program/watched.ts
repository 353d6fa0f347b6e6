// Values from outside the program, which a run reads once and the watcher reads again and again.
import type * as pulumi from "@pulumi/pulumi";
import { hasUnknown, type Json, own, reveal, secretsIn, unknownValue } from "../core/data";
import { deferred } from "../core/deferred";
import { formatDuration } from "../core/duration";
import { ChangeoverError, type ErrorDetails, messageOf } from "../core/errors";
import type { Link, Sightings } from "../protocol/messages";
import { asAction, awaitAction } from "../steps/leftovers";
import type { StepRunner } from "../steps/runner";
import { givenWatched } from "../steps/sandbox-settings";
import { later, toData } from "../steps/values";

export interface Source<Args> {
  /** Tells this value from all others, in plans and in the ledger. It must hold no secret. */
  name(args: Args, secretFields: string[]): string;
  read(args: Args, context: { signal: AbortSignal; mask(secret: string): void }): unknown;
}

const patience = 60_000;

/** A look-up that fails is no fault of the program, unless it says so. */
function detailsOf(error: unknown): ErrorDetails {
  if (ChangeoverError.is(error)) return { code: error.code, fix: error.fix, exitCode: error.exitCode };
  const fix = "Try again later. If the value has been deployed before, `changeover pin` goes on with that version.";
  return { code: "lookup-failed", fix, exitCode: 1 };
}

export class Watched {
  private readonly readers = new Map<string, () => Promise<Json>>();
  private readonly values = new Map<string, Promise<Json>>();

  constructor(
    private readonly link: Link,
    private readonly steps: StepRunner,
  ) {}

  /** A look-up that fails ends the program, and leaves the Output pending. */
  declare<Args, T>(source: Source<Args>, args: object, where: () => string | undefined): pulumi.Output<T> {
    const value = deferred<Json>();
    const { kind } = this.link.directive;
    this.resolve(source, args, where).then(value.resolve, (error) => {
      // Whatever does not apply the program, such as going back, does without.
      if (kind !== "preview" && kind !== "forward") return;
      throw new ChangeoverError(messageOf(error), { ...detailsOf(error), where: where() });
    });
    return later(value.promise);
  }

  /** Reads every value afresh. The program's Outputs stay as they are. */
  async lookAgain(): Promise<Sightings> {
    const sightings: Sightings = { values: {}, errors: {} };
    await Promise.all(
      [...this.readers].map(async ([name, read]) => {
        try {
          sightings.values[name] = await read();
        } catch (error) {
          // A stack that is followed has nothing newer to give while it is in the middle of a release.
          const loaded = own(this.link.directive.watched, name);
          if (ChangeoverError.is(error) && error.code === "not-verified" && loaded !== undefined)
            sightings.values[name] = loaded;
          else sightings.errors[name] = messageOf(error);
        }
      }),
    );
    return sightings;
  }

  private async resolve<Args>(source: Source<Args>, given: object, where: () => string | undefined): Promise<Json> {
    const data = await toData(given, { what: "An argument of a watched value", where, resources: "id" });
    if (hasUnknown(data)) return unknownValue;
    this.steps.mask(secretsIn(data));
    const args = reveal(data) as Args;
    const secretFields = Object.entries(data as object).flatMap(([key, item]) =>
      secretsIn(item).length > 0 ? key : [],
    );
    const name = source.name(args, secretFields);
    // Each member of a fleet may ask for the same value.
    const value = this.values.get(name) ?? this.first(name, () => this.read(name, source, args));
    this.values.set(name, value);
    this.steps.mask(secretsIn(await value));
    return value;
  }

  private async first(name: string, read: () => Promise<Json>): Promise<Json> {
    this.readers.set(name, read);
    const known = own(this.link.directive.watched, name);
    if (known !== undefined) return known;
    const value = await read();
    this.link.channel.tell("watched", name, value);
    return value;
  }

  private async read<Args>(name: string, source: Source<Args>, args: Args): Promise<Json> {
    const controller = new AbortController();
    const { signal } = controller;
    const late = new Promise<never>((_, reject) => signal.addEventListener("abort", () => reject(signal.reason)));
    const timer = setTimeout(
      () => asAction(() => controller.abort(new Error(`No answer came in ${formatDuration(patience)}.`))),
      patience,
    );
    try {
      const value = await awaitAction(async () => {
        const found =
          givenWatched(name) ?? (await source.read(args, { signal, mask: (secret) => this.steps.mask([secret]) }));
        return toData(found, { what: "The value", resources: "id" });
      }, late);
      // A function that swallows its error returns nothing, and that must not count as a change.
      if (reveal(value) === null || hasUnknown(value)) throw new Error("It gave no value.");
      return value;
    } catch (error) {
      const message = `The watched ${name} cannot be read. ${this.steps.redactor.redact(messageOf(error))}`;
      throw new ChangeoverError(message, detailsOf(error));
    } finally {
      clearTimeout(timer);
    }
  }
}
