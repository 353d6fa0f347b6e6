// The simulation is only worth something if it fails when a safeguard is missing.
import { expect, test } from "vitest";
import { mapValues } from "../../src/core/data";
import { play } from "./bundled";

function overriding(target, methods) {
  return new Proxy(target, { get: (_, key) => methods[key] ?? target[key].bind(target) });
}

const inVenue = (methods) => ({ venue: (venue) => overriding(venue, methods(venue)) });
const inWorld = (methods) => ({ world: (world) => overriding(world, methods(world)) });

const skipping = (skipped) =>
  inVenue((venue) => ({
    steps: async (served, phase) => (phase === skipped ? { results: {}, failures: [] } : venue.steps(served, phase)),
  }));

const ignoringFailedBuilds = inVenue((venue) => ({
  idle: async () => mapValues(await venue.idle(), (status) => (status.failure ? { phase: "ready" } : status)),
}));

const notStoringSeals = inVenue(() => ({ seal: async () => ({ outputs: {}, steps: [], memory: {} }) }));

const holdingNothing = inWorld((world) => ({
  perform: (pass, ...rest) => world.perform({ ...pass, hold: [] }, ...rest),
}));

const hidingUses = inWorld((world) => ({
  async read() {
    const state = await world.read();
    return { ...state, generations: state.generations.map((generation) => ({ ...generation, uses: [] })) };
  },
}));

const notFinishing = inWorld((world) => ({
  perform: async (pass, ...rest) => (pass.purpose === "finish" ? { failures: [] } : world.perform(pass, ...rest)),
}));

const notLeaving = inVenue((venue) => ({
  membership: async (phase, ...rest) => (phase === "leave" ? [] : venue.membership(phase, ...rest)),
}));

test.each([
  ["the gate", ignoringFailedBuilds, /^gated: .* not verified/],
  ["the gate's record", notStoringSeals, /^gated: .* not verified and stored/],
  ["the hold", holdingNothing, /^in use: .* is deleted under \w+'s/],
  ["the hold on what a generation uses", hidingUses, /^in use: .* under \S+ \d/],
  ["the refresh", inWorld(() => ({ refresh: async () => ({ doubt: false }) })), /^(in use|goes back)/],
  ["finishing a half-made switch", notFinishing, /^in use: .*'s dns/],
  ["activate steps", skipping("activate"), /^activate first/],
  ["retire steps", skipping("retire"), /^retire first/],
  ["leave steps", notLeaving, /^leave first/],
  ["the health check", inVenue(() => ({ healthy: async () => true })), /^minHealthy/],
])("without %s, a promise breaks", async (_, sabotage, expected) => {
  let message = "";
  for (let seed = 1; seed <= 10_000 && !expected.test(message); seed++) {
    message = (await play(seed, sabotage)).error?.message ?? "";
  }
  expect(message).toMatch(expected);
});
