import * as pulumi from "@pulumi/pulumi";
import { definitionOf } from "../../src/steps/action";

/** An action's arguments as a step would store them. */
export function stored(action) {
  return new Promise((resolve) =>
    pulumi.output(action.args).apply((args) => resolve(JSON.parse(JSON.stringify(args)))),
  );
}

export async function fingerprintOf(action) {
  return definitionOf(action.kind).fingerprint(await stored(action));
}

/** Runs actions as the steps of one generation do. It masks nothing, so that a test sees any secret that gets out. */
export function generation(memory = new Map()) {
  const shared = new Map();
  const gen = {
    memory,
    log: "",
    progress: [],
    masked: new Set(),
    warnings: [],
    /** Set these to run the steps of another phase, or with the stack's host keys. */
    phase: "provision",
    hostKeys: undefined,
    async run(action, signal = new AbortController().signal) {
      const context = {
        signal,
        attempt: 1,
        idempotencyKey: "test",
        memory,
        phase: gen.phase,
        hostKeys: gen.hostKeys,
        ownHost: gen.ownHost,
        stepKind: gen.stepKind ?? action.kind,
        warn: (text) => gen.warnings.push(text),
        log(output) {
          gen.log = (gen.log + Buffer.from(output)).slice(-100_000);
        },
        progress: (text) => gen.progress.push(text),
        mask: (secret) => gen.masked.add(secret),
        share(key, open, close) {
          if (!shared.has(key)) shared.set(key, { value: open(), close });
          return shared.get(key).value;
        },
        run: (inner) => gen.run(inner, signal),
      };
      return definitionOf(action.kind).run(await stored(action), context);
    },
    /** The error of an action that must fail. */
    async error(action, signal) {
      const outcome = await gen.run(action, signal).then(
        (result) => ({ result }),
        (error) => ({ error }),
      );
      if ("result" in outcome) throw new Error(`${action.kind} passed, with ${JSON.stringify(outcome.result)}`);
      return outcome.error;
    },
    async endPass() {
      for (const { value, close } of shared.values()) await close(await value);
      shared.clear();
    },
  };
  return gen;
}
