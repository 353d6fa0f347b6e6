// What happens to a site in a month, and how often.
import { lastGood } from "../../../src/core/baseline";
import { pinning, skipping, unpinned } from "../../../src/core/watch/versions";
import type { Month } from "./month";
import { commitId, day, hour, minute, type Quality, second, type World } from "./world";

const qualityFrom = ({ dice }: World): Quality => dice.pick(["good", "good", "good", "good", "fails", "crashes"]);
const lasting = ({ dice }: World) => dice.pick([30 * second, 5 * minute, 40 * minute, 3 * hour, 14 * hour]);
const anyServing = (world: World) => world.dice.pick([...world.serving.values()]);

function outage({ world }: Month, kind: keyof World["outages"], time = lasting(world)) {
  world.note(`an outage of ${kind} begins`);
  world.outages[kind]++;
  world.after(time, () => {
    world.note(`the outage of ${kind} ends`);
    world.outages[kind]--;
  });
}

/** A commit mends any unit that the one before it left broken. */
function addCommit(month: Month, quality = qualityFrom(month.world)) {
  const { world } = month;
  const { commits, dice } = world;
  const [index, last] = [commits.length, commits.at(-1).editions];
  const touched = dice.pick(["web", "mail", "README"]);
  const changes = (name: string) => name === touched || commits[last[name]].quality !== "good";
  const editions = Object.fromEntries(Object.keys(last).map((name) => [name, changes(name) ? index : last[name]]));
  commits.push({ editions, quality });
  // Only a person can mend a commit that passes its checks and then crashes.
  if (quality === "crashes") world.after((1 + dice.below(8)) * hour, () => deploy(month, "good"));
  world.note(`commit ${index} changes ${touched}, and ${commits[index].quality}`);
  return index;
}

function push(month: Month) {
  const { world } = month;
  world.pushed = world.commits.length - 1;
  world.note(`commit ${world.pushed} is pushed`);
  if (world.dice.chance(0.4)) world.folder = world.pushed;
  month.webhook();
}

/** A person deploys a new commit from their own machine, and pushes it sooner or later. */
function deploy(month: Month, quality?: Quality) {
  const { world, stack } = month;
  month.byHand("person", function* () {
    const commit = world.hasGit ? addCommit(month, quality) : 0;
    if (world.hasGit) world.after(world.dice.pick([second, hour, day]), () => push(month));
    yield* stack.up({ commit, source: commit, values: {}, isFull: true, ages: true });
  });
}

/** Hours after the watcher has asked for one, a person deletes the servers that it could not stop. */
export function answerCall({ world }: Month) {
  world.after(3 * hour, () => {
    world.note("a person deletes what is dead");
    for (const server of world.serving.values())
      if (!server.isUp) Object.assign(server, { isLost: true, isMended: false });
  });
}

/** By name: how often a month, and what. */
export const events: Record<string, [number, (month: Month) => void]> = {
  release: [
    7,
    ({ world }) => {
      const name = world.dice.pick(Object.keys(world.versions));
      world.versions[name].push(qualityFrom(world));
      world.note(`${name} ${world.newest(name)} comes out, and ${world.versions[name].at(-1)}`);
    },
  ],
  commit: [4, (month) => month.world.hasGit && addCommit(month) && push(month)],
  death: [
    4,
    ({ world }) => {
      const { dice } = world;
      const victims = dice.chance(0.15)
        ? [...world.serving.values()]
        : [dice.pick([anyServing(world), ...world.servers.values()])];
      const isLost = dice.chance(0.2);
      for (const server of victims)
        Object.assign(server, { isUp: false, isLost: server.isLost || (isLost && !server.keptUntil), isMended: false });
      world.note(`${victims.map(({ id }) => id)} ${isLost ? "is deleted in the cloud" : "dies"}`);
    },
  ],
  hiccup: [
    2,
    ({ world }) => {
      const server = anyServing(world);
      if (!server.isUp || world.qualityOf(server) !== "good") return;
      world.note(`${server.id} hangs`);
      Object.assign(server, { isUp: false, isMended: true });
      world.after((10 + world.dice.below(200)) * second, () => {
        world.note(`${server.id} comes back`);
        server.isUp = server.isMended;
      });
    },
  ],
  detach: [
    0.7,
    ({ world }) => {
      const { name } = world.dice.pick(world.units);
      world.note(`the address of ${name} is detached`);
      world.detached.add(name);
    },
  ],
  upstream: [1.5, (month) => outage(month, "upstream")],
  route: [1, (month) => outage(month, "route")],
  network: [1, (month) => outage(month, "network")],
  /** The backend answers, and neither the servers nor upstream do. */
  tunnel: [
    0.7,
    (month) => [lasting(month.world)].map((time) => ["route", "upstream"].map((kind) => outage(month, kind, time))),
  ],
  chat: [1, (month) => outage(month, "chat")],
  restart: [2.5, (month) => month.restart(month.world.dice.pick([5 * second, 5 * second, 20 * minute, 6 * hour]))],
  deadLock: [
    0.5,
    (month) =>
      month.byHand("dead run", function* () {
        yield 90 * second;
      }),
  ],
  deployment: [1.5, (month) => deploy(month)],
  rollback: [
    2,
    (month) =>
      month.byHand("person", function* () {
        const { world, stack } = month;
        const { slots } = world.dice.pick(world.units);
        if (slots.every((slot) => world.keptIn(slot)?.isUp))
          yield* stack.rollback(
            slots.map((slot) => world.serving.get(slot)),
            true,
          );
      }),
  ],
  pin: [
    1,
    (month) =>
      month.byHand("person", function* () {
        const { world, stack } = month;
        const name = world.dice.pick([...Object.keys(world.versions), ...(world.follows ? ["program"] : [])]);
        if (world.pins.has(name)) return;
        const version = name === "program" ? world.deployed : (lastGood(stack.state.ledger)[name] as number);
        stack.ledger = pinning(stack.state.ledger, name, name === "program" ? commitId(version) : version);
        world.note(`${name} is pinned at ${version}`);
        world.pins.set(name, version);
        world.unwanted.delete(`${name} ${version}`);
        world.after(3 * day, () =>
          month.byHand("person", function* () {
            stack.ledger = unpinned(stack.state.ledger, name);
            world.note(`${name} is unpinned`);
            world.pins.delete(name);
            yield second;
          }),
        );
        yield second;
      }),
  ],
  skip: [
    1,
    (month) =>
      month.byHand("person", function* () {
        const { world, stack } = month;
        const name = world.dice.pick(Object.keys(world.versions));
        const version = world.versions[name].push(qualityFrom(world)) - 1;
        stack.ledger = skipping(stack.state.ledger, name, version);
        world.note(`${name} ${version} comes out, and is skipped`);
        world.unwanted.add(`${name} ${version}`);
        yield second;
      }),
  ],
};
