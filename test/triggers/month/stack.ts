// Stands in for Pulumi and the runs. It keeps a real ledger, with the real functions for releases, pins and rollbacks.
import { baselinesOf, lastGood, liveGenerations } from "../../../src/core/baseline";
import { allocate, commit, mark } from "../../../src/core/ledger";
import { emptyLedger, liveIn, marksOf, previousIn, type State, stateFrom } from "../../../src/core/state";
import { objectionToReturn } from "../../../src/core/watch/health";
import type { Report } from "../../../src/core/watch/policy";
import {
  isReleaseAtFault,
  olderValues,
  returnsOf,
  runsSkippedCommit,
  undoing,
  withReleases,
} from "../../../src/core/watch/releases";
import { type Drift, roundOf, stampOf, wayBackFrom } from "../../../src/core/watch/round";
import { pick, skipping, versionFor } from "../../../src/core/watch/versions";
import type { Work } from "../../../src/core/watch/work";
import type { Referee } from "./referee";
import { commitId, commitIndex, minute, type Server, second, type UnitSpec, type World } from "./world";

export const buildTime = 5 * minute;

/** A run yields how long it takes to get to its next step. It is killed by not being resumed. */
export type Run = Generator<number, Report>;

interface Order {
  commit: number;
  /** The commit that the run counts as. */
  source: number;
  values: Record<string, number>;
  isFull: boolean;
  ages: boolean;
  suspect?: Server;
  repairs?: string;
}

const report = (ending: Report["ending"], text = "", built = false): Report => ({ ending, text, built });

export class Stack {
  state: State = { ledger: emptyLedger(), generations: [], interrupted: false };
  private readonly declared;

  constructor(
    private readonly world: World,
    private readonly referee: Referee,
  ) {
    this.declared = world.units.map(({ name, slots, keepPrevious, maxAge }) => {
      const members = slots.length > 1 ? slots : undefined;
      return { name, members, keepPrevious, maxAge, heal: true, inPlace: [], linked: [name], onFailure: "rollback" };
    });
  }

  set ledger(ledger) {
    this.state = { ...this.state, ledger };
  }

  poll() {
    const { world, state, declared } = this;
    const sighted = { values: {}, errors: {}, health: {}, confirms: {}, holder: undefined };
    for (const name of Object.keys(world.versions)) {
      if (world.reachesUpstream) sighted.values[name] = world.newest(name);
      else sighted.errors[name] = `The watched ${name} cannot be read.`;
    }
    const ask = ({ id }) => {
      sighted.health[id] = world.answers(world.servers.get(id)) ? "healthy" : "dead";
    };
    for (const generation of liveGenerations(state)) {
      ask(generation);
      const kept = sighted.health[generation.id] === "dead" && wayBackFrom(state, declared, generation);
      if (kept) ask(kept);
    }
    for (const { name, slots } of world.units.filter(({ hasConfirm }) => hasConfirm)) {
      const works = slots.some((slot) => world.answers(world.serving.get(slot))) && !world.detached.has(name);
      sighted.confirms[name] = works ? null : "no answer";
    }
    if (world.holder) sighted.holder = { text: world.holder, isRunning: true };
    return roundOf(state, declared, sighted, world.now);
  }

  drift(): Drift {
    const lost = [...this.world.serving.values()].filter(({ isLost }) => isLost).map(({ id }) => id);
    const strayed = [...this.world.detached];
    const sentences = [...lost.map((id) => `${id} is lost.`), ...strayed.map((unit) => `${unit} is detached.`)];
    return { stamp: stampOf(this.state), sentences, lost, strayed };
  }

  /** What src/run/watch/site.ts and act.ts do. */
  *act(work: Work): Run {
    const { world } = this;
    yield 10 * second;
    if (stampOf(this.state) !== work.stamp) return report("stale");
    if (work.kind === "return") {
      const health = [...work.from, ...work.to].map((id) => [
        id,
        world.answers(world.servers.get(id)) ? "healthy" : "dead",
      ]);
      const objection = objectionToReturn(work, Object.fromEntries(health));
      const from = work.from.map((id) => world.servers.get(id));
      const failing = this.state.generations.filter(({ id }) => work.from.includes(id));
      const skips = isReleaseAtFault(
        failing,
        from.flatMap(({ id, isLost }) => (isLost ? id : [])),
        world.now,
      );
      return objection ? { ...objection, built: false } : yield* this.rollback(from, skips);
    }
    const suspect = work.kind === "heal" ? world.servers.get(work.suspect) : undefined;
    if (world.answers(suspect)) return report("needless");
    const older = pick((work.kind === "heal" && work.fallback) || {}, (name) => name === suspect.unit.reads);
    const good = lastGood(this.state.ledger);
    const [first] = work.programs.filter((each) => each !== "folder");
    for (const program of work.programs) {
      const commit = program === "folder" ? world.folder : commitIndex(program.commit);
      if (commit > world.pushed) continue;
      const ending = yield* this.up({
        ...{ commit, suspect, values: { ...work.values, ...older }, isFull: work.isFull === true },
        source: (program === "folder" || program.dirty) && first ? commitIndex(first.commit) : commit,
        ages: work.kind === "upkeep" || work.kind === "job",
        repairs: work.kind === "repair" ? work.unit : undefined,
      });
      if (ending?.ending === "done")
        for (const name of Object.keys(older)) this.ledger = skipping(this.state.ledger, name, good[name]);
      if (ending) return ending;
    }
    return report("failed", "The program has changes that no trigger asked for.");
  }

  /** Returns nothing if the program is refused. */
  *up({
    commit: index,
    source: counted,
    values: given,
    isFull,
    ages,
    suspect,
    repairs,
  }: Order): Generator<number, Report | undefined> {
    const { world, referee } = this;
    const isWatcher = world.holder === "watcher";
    const watched = { ...given };
    for (const name of Object.keys(world.versions).filter((each) => !(each in given))) {
      const isRead = isWatcher ? world.reachesUpstream : world.outages.upstream === 0;
      watched[name] = versionFor(this.state.ledger, name, isRead ? world.newest(name) : undefined) as number;
      if (watched[name] === undefined) return report("failed", "A look-up failed.");
    }
    const { editions } = world.commits[index];
    const isEdited = ({ name, slots }: UnitSpec) =>
      slots.some(
        (slot) =>
          world.serving.get(slot)?.edition !== editions[name] &&
          !(
            name === suspect?.unit.name &&
            runsSkippedCommit(this.state, slot) &&
            world.serving.get(slot).edition > editions[name]
          ),
      );
    const left = isFull ? [] : world.units.filter(isEdited).map(({ name }) => name);
    const heals = suspect?.unit.name ?? repairs;
    if (left.length > 0 && (heals === undefined || left.includes(heals))) return undefined;
    if (isFull) referee.applies(index);

    const units = world.units.map((unit) => ({
      unit,
      slots: unit.slots.map((slot) => this.goalFor(unit, slot, watched, editions, ages, suspect)),
    }));
    const changing = units.flatMap(({ unit, slots }) =>
      left.includes(unit.name) ? [] : slots.filter(({ change }) => change),
    );
    const source = world.hasGit ? { commit: commitId(counted), dirty: false } : undefined;
    const aside = left.length > 0 ? { units: left, resources: [] } : undefined;
    const before = this.state.ledger.bases;
    const bases = changing.length > 0 && !aside ? baselinesOf(this.state) : before;
    const goal = { units, watched, source, aside };
    const pass = (building?) => {
      let ledger = { ...this.state.ledger, watched, bases, source, rolledBack: undefined };
      const number = (ledger.slots[building?.slot]?.last ?? 0) + 1;
      if (building) ledger = allocate(ledger, building, number);
      const orders = units
        .flatMap(({ slots }) => slots)
        .map((each) => ({ ...each, build: each === building ? { mode: "create", number } : undefined }));
      this.ledger = withReleases(ledger, this.state, goal, orders, world.now);
      return number;
    };
    this.remove(({ id, slot }) => world.serving.get(slot)?.id !== id && !world.servers.get(id).keptUntil);
    pass();
    for (const { slot, unit, change } of units.flatMap(({ slots }) => slots))
      if (!change && !left.includes(unit)) world.serving.get(slot).commit = counted;
    if (repairs) world.detached.delete(repairs);

    let failure: Report | undefined;
    const halted = new Set<string>();
    for (const each of changing.toSorted(
      (a, b) => Number(b.slot === suspect?.slot) - Number(a.slot === suspect?.slot),
    )) {
      if (halted.has(each.unit)) continue;
      const old = world.serving.get(each.slot);
      const server = this.create(each, pass(each), watched, index, old === suspect ? suspect : undefined);
      yield buildTime;
      const fault = this.faultOf(server, old, isWatcher);
      if (fault) [failure] = [fault, halted.add(each.unit)];
      else this.switchTo(server, old);
    }
    if (failure) return failure;
    this.remove(
      (generation) =>
        liveIn(this.state, generation.slot) !== generation && !(marksOf(this.state, generation).keepUntil > world.now),
    );
    if (!aside) this.ledger = { ...this.state.ledger, bases: undefined };
    if (isFull) world.deployed = index;
    return report("done", "", changing.length > 0);
  }

  *rollback(from: Server[], skips: boolean): Run {
    const { world, referee } = this;
    const slots = Object.fromEntries(from.map(({ slot }) => [slot, previousIn(this.state, slot).number]));
    const returns = returnsOf(this.state, slots);
    const older = pick(
      Object.assign({}, ...returns.map((each) => olderValues(this.state, each))),
      (name) => name === from[0].unit.reads,
    );
    if (world.holder === "watcher" && from.some(({ unit, isLost }) => unit.handsOver && !isLost))
      return report("stuck", "It cannot be shown to have stopped.");
    this.ledger = undoing(this.state, returns, older, skips).ledger;
    for (const { from: left, to } of returns) {
      const [old, kept] = [world.servers.get(left.id), world.servers.get(to.id)];
      referee.switches(old, kept);
      this.ledger = commit(this.state.ledger, to.slot, to.number);
      world.serving.set(to.slot, Object.assign(kept, { keptUntil: undefined }));
      world.detached.delete(kept.unit.name);
      if (kept.edition === old.edition) kept.commit = old.commit;
      else world.deployed = Math.min(world.deployed, kept.commit);
      this.remove(({ id }) => id === left.id);
    }
    yield 20 * second;
    return report("done");
  }

  private goalFor(unit: UnitSpec, slot: string, watched, editions, ages: boolean, suspect: Server | undefined) {
    const live = this.world.serving.get(slot);
    const reasons = {
      first: !live,
      unhealthy: live === suspect,
      changed: live?.edition !== editions[unit.name],
      watched: live?.version !== watched[unit.reads],
      maxAge: ages && this.world.now - live?.bornAt >= unit.maxAge,
    };
    const reason = Object.keys(reasons).find((key) => reasons[key]);
    const change = reason && { reason, differences: [{ kind: "changed" }], follows: [] };
    return { slot, unit: unit.name, spec: unit, change, matches: reason ? undefined : liveIn(this.state, slot).number };
  }

  private create({ slot, spec: unit, change }, number: number, watched, commit: number, heals: Server | undefined) {
    const { world, state } = this;
    const id = `${slot} ${number}`;
    const server: Server = {
      id,
      slot,
      unit,
      commit,
      heals,
      bornAt: world.now,
      isUp: true,
      isLost: false,
      version: watched[unit.reads],
      edition: world.commits[commit].editions[unit.name],
    };
    this.referee.builds(server);
    world.servers.set(id, server);
    const birth = {
      unit: unit.name,
      number,
      createdAt: world.now,
      reason: change.reason,
      origin: world.hasGit ? { source: { commit: commitId(commit) } } : undefined,
    };
    this.state = { ...state, generations: [...state.generations, { id, slot, number, birth, uses: [], parts: [] }] };
    return server;
  }

  private faultOf(server: Server, old: Server | undefined, isWatcher: boolean): Report | undefined {
    const { world } = this;
    const isCutOff = world.outages.upstream > 0 || (isWatcher && !world.reachesServers);
    if (isCutOff || !server.isUp || world.qualityOf(server) === "fails")
      return report("failed", `${server.id} failed.`, true);
    if (server.heals?.isUp) return report("failed", `${old.id} passes its checks again, so it stays.`, true);
    const isBlocked = isWatcher && old.unit.handsOver && !old.isUp && !old.isLost;
    return isBlocked ? report("stuck", "It cannot be shown to have stopped.", true) : undefined;
  }

  private switchTo(server: Server, old: Server | undefined) {
    const { world } = this;
    const { id, slot, unit } = server;
    this.referee.switches(old, server);
    const generations = this.state.generations.map((each) => (each.id === id ? { ...each, seal: {} } : each));
    const { number } = generations.find((each) => each.id === id);
    const kept = world.keptIn(slot);
    // As in core/conclude.ts: a dead server is no way back beside another.
    const isUnfit = old?.isLost || (old?.isUp === false && kept !== undefined);
    const keepUntil = unit.keepPrevious > 0 && !isUnfit ? world.now + unit.keepPrevious : undefined;
    const ledger = commit(mark(this.state.ledger, slot, number, { served: true }), slot, number, keepUntil, isUnfit);
    this.state = { ...this.state, generations, ledger };
    world.serving.set(slot, server);
    world.detached.delete(unit.name);
    if (old) old.keptUntil = keepUntil;
    const going = [keepUntil ? kept : old].map((each) => each?.id);
    this.remove((each) => going.includes(each.id));
    if (keepUntil && old)
      world.after(
        unit.keepPrevious,
        () => old.keptUntil && world.servers.has(old.id) && world.note(`${old.id} expires`),
      );
    if (unit.maxAge) world.after(unit.maxAge, () => world.servers.has(id) && world.note(`${id} is old`));
    if (world.qualityOf(server) !== "crashes") return;
    world.after((1 + world.dice.below(50)) * minute, () => {
      if (world.servers.has(id)) world.note(`${id} crashes`);
      server.isUp = false;
    });
  }

  private remove(goes: (generation) => boolean) {
    const going = this.state.generations.filter(goes);
    if (going.length === 0) return;
    for (const { id } of going) {
      this.referee.deletes(this.world.servers.get(id));
      this.world.servers.delete(id);
    }
    this.state = stateFrom(
      this.state.ledger,
      this.state.generations.filter((each) => !going.includes(each)),
      false,
    );
  }
}
