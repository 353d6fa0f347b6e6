// Holds the watcher to its promises. It knows the world and what the watcher has said, and nothing of its state or the ledger.
import { day, hour, minute, type Server, type World } from "./world";

/** How long a server may stay down while the watcher could bring it back, and a good release wait. docs/watcher.md states these. */
export const bounds = { usual: 30 * minute, always: 25 * hour, release: 49 * hour };

const cap = 10;

export class Broken extends Error {}

export class Referee {
  /** How long each outage lasted once the watcher could end it. */
  readonly outages: { lasted: number; isUsual: boolean }[] = [];
  messages = 0;
  /** By what is owed: since when the watcher could have seen to it. */
  private owed = new Map<string, number>();
  /** When each of the watcher's runs that built began, and whether a server seemed down then. */
  private readonly runs: { at: number; isHealing: boolean }[] = [];
  private hasBuilt = false;
  /** The last time that a build of the watcher's met an outage. */
  private foiledAt = -Infinity;
  /** The slots and units that the watcher has reported and not taken back. */
  private readonly reported = new Set<string>();
  private cutOffSince = Infinity;
  private readonly undelivered: string[] = [];
  /** Versions and commits that have had a fair try, or that were live when a server failed. */
  private readonly blamed = new Set<string>();
  private readonly failedBuilds = new Map<string, number>();

  constructor(private readonly world: World) {}

  private expect(holds: unknown, promise: string, how: string) {
    if (!holds) throw new Broken(`${promise}: ${how}`);
  }

  private get isWatcher() {
    return this.world.holder === "watcher";
  }

  begins() {
    this.hasBuilt = false;
  }

  applies(commit: number) {
    const { world, isWatcher } = this;
    if (!isWatcher || !world.hasGit) return;
    this.expect(commit >= world.deployed, "no older program", `commit ${commit} is applied over ${world.deployed}`);
    this.expect(
      !world.pins.has("program") || commit === world.deployed,
      "pins and skips",
      `commit ${commit} is applied past a pin`,
    );
  }

  builds(server: Server) {
    const { world } = this;
    const { id, slot, unit, version, edition, heals, commit } = server;
    world.note(`${id} is built on version ${version} of commit ${commit}`);
    if (!this.isWatcher) return;
    const live = world.serving.get(slot);
    const isNew = version !== live.version;
    this.expect(
      !isNew || !world.unwanted.has(`${unit.reads} ${version}`),
      "pins and skips",
      `${id} gets a version that was left`,
    );
    this.expect(
      edition === live.edition || !world.unwanted.has(`program ${commit}`),
      "pins and skips",
      `${id} gets a commit that was left`,
    );
    this.expect(
      !(version > live.version && version > (world.pins.get(unit.reads) ?? Infinity)),
      "pins and skips",
      `${id} moves past its pin`,
    );
    this.expect(
      edition >= live.edition || world.unwanted.has(`program ${live.commit}`),
      "no older program",
      `${id} is built from commit ${commit}`,
    );
    if (heals && unit.slots.length === 1 && world.reachesServers && !unit.handsOver) {
      const kept = world.keptIn(slot);
      this.expect(
        !kept?.isUp || this.foiledAt > world.now - 5 * hour,
        "quickest way",
        `${id} is built beside the healthy ${kept?.id}`,
      );
      const isThird =
        !isNew &&
        heals.heals &&
        heals.heals.version === version &&
        world.now - heals.heals?.bornAt < 2 * hour &&
        !heals.heals.heals;
      const isOnlyCause = world.versions[unit.reads]?.[version] === "crashes" && heals.heals?.isValueRelease;
      this.expect(
        !(isThird && isOnlyCause && !heals.isLost && world.reachesUpstream && this.foiledAt < world.now - hour),
        "quickest way",
        `${id} is the third server of a release that crashes`,
      );
    }
    if (heals?.isUp && world.serving.size > 1 && world.outages.upstream > 0)
      this.expect(
        world.now - this.cutOffSince > 9 * minute,
        "own network",
        `${id} is built as soon as nothing answers`,
      );
    const release = `${slot} ${version} ${commit}`;
    if (world.qualityOf(server) === "fails" && world.reachesServers && world.reachesUpstream) {
      this.failedBuilds.set(release, (this.failedBuilds.get(release) ?? 0) + 1);
      this.expect(
        this.failedBuilds.get(release) <= 45,
        "limits",
        `${id} is yet another server of a release that fails`,
      );
    }
    server.isValueRelease =
      isNew &&
      version > live.version &&
      edition === live.edition &&
      world.qualityOf(live) === "good" &&
      world.now - live.bornAt > 4 * hour;
    if (this.hasBuilt) return;
    this.hasBuilt = true;
    this.runs.push({ at: world.now, isHealing: heals !== undefined });
    this.expect(this.recentRuns(heals !== undefined) <= cap, "limits", `${id} is over the cap`);
  }

  switches(old: Server | undefined, next: Server) {
    const { world } = this;
    world.note(`${next.id} serves`);
    if (!old) return;
    const { reads, maxAge } = old.unit;
    const left = [
      old.version > next.version && `${reads} ${old.version}`,
      old.edition > next.edition && `program ${old.commit}`,
    ];
    // A person's rollback, or a server that failed, is a verdict on a release. A pin to an earlier version is none.
    const isVerdict = this.isWatcher
      ? !old.isUp && (!old.isLost || world.now - old.bornAt < 3 * hour) && (next.bornAt < old.bornAt || next.heals)
      : next.bornAt < old.bornAt;
    for (const release of left.filter(Boolean)) {
      if (isVerdict && (!this.isWatcher || next.bornAt < old.bornAt)) world.unwanted.add(release);
      if (isVerdict) this.blamed.add(release);
    }
    if (!this.isWatcher || !old.isUp) return;
    const isDue = old.version !== next.version || old.edition !== next.edition || world.now - old.bornAt >= maxAge;
    this.expect(
      isDue && next.bornAt > old.bornAt,
      "no healthy server is deleted",
      `${old.id} is well, and ${next.id} takes its place`,
    );
  }

  deletes(server: Server) {
    const { world } = this;
    world.note(`${server.id} is deleted`);
    if (!this.isWatcher || !server.isUp) return;
    const isDisplaced = [...world.servers.values()].some(
      (each) => each.slot === server.slot && each !== server && each.keptUntil > server.keptUntil,
    );
    const isNeeded = world.serving.get(server.slot) === server || (server.keptUntil > world.now && !isDisplaced);
    this.expect(!isNeeded, "no healthy server is deleted", `${server.id} goes`);
  }

  private recentRuns(isHealing: boolean) {
    return this.runs.filter((run) => run.isHealing === isHealing && run.at > this.world.now - day + minute).length;
  }

  /** Every message must be one of these, and true when it is said. */
  private readonly claims: [RegExp, (...words: string[]) => unknown][] = [
    [/^(\S+ \d+) keeps failing its checks\.$/, (id) => this.isServing(id) && !this.answers(id) && this.report(id)],
    [/^The cloud no longer has all of (.+)\.$/, (id) => this.world.servers.get(id)?.isLost && this.report(id)],
    [
      /^(\S+ \d+) is live, and passes its checks\./,
      (id) => this.isServing(id) && this.answers(id) && (this.reported.delete(id.split(" ")[0]) || true),
    ],
    [/^A confirm step of (\S+) keeps failing/, (unit) => !this.confirms(unit) && this.reported.add(`site ${unit}`)],
    [
      /^The confirm steps of (\S+) pass again\./,
      (unit) => this.confirms(unit) && (this.reported.delete(`site ${unit}`) || true),
    ],
    [
      /^Every check and look-up fails/,
      () =>
        [...this.world.serving.values()].every((each) => !this.world.answers(each)) &&
        !this.world.reachesUpstream &&
        this.reported.add("all"),
    ],
    [
      /^Checks or look-ups get answers again/,
      () => (this.world.reachesUpstream || this.world.reachesServers) && (this.reported.delete("all") || true),
    ],
    [/^The (watched .+ cannot be read|branch main cannot be fetched)/, () => !this.world.reachesUpstream],
    [/^The (watched .+ can be read|branch main can be fetched) again/, () => this.world.reachesUpstream],
    [/^The watcher cannot (poll|look for drift)/, () => this.world.outages.network > 0],
    [/^The (watcher polls|cloud can be read) again/, () => this.world.outages.network === 0],
    [/^The cloud differs from the stack/, () => this.hasDrift],
    [/^The cloud agrees with the stack again/, () => !this.hasDrift],
    [/^This waits for a lock/, () => this.world.holder !== undefined || this.wasHeldAt > this.world.now - 2 * minute],
    [/^\S+ \d+ is not healed before the watcher's own run/, () => this.isWatcher],
    [/^(\S+ \d+) is not built again before/, (id) => !this.answers(id)],
    [/^Commit (\w+) of main is not deployed, because it does not contain (\w+)/, (head, other) => head < other],
    [
      /^To stay within the cap/,
      () => Math.max(this.recentRuns(true), this.recentRuns(false)) + this.recentKills >= cap / 2 - 1,
    ],
    [
      /^Given up until/,
      () => this.runs.length > 0 || this.world.units.some(({ handsOver }) => handsOver) || this.foiledAt > 0,
    ],
    [/^\S+ went back to a program that no commit has/, () => false],
    [/^(Done|Failed|Interrupted): /, () => true],
    [/^This needs you: (\S+) /, (slot) => this.reported.add(`needs you ${slot}`)],
  ];

  /** Runs that a kill cut short count against the cap, whatever they had built. */
  readonly kills: number[] = [];
  private get recentKills() {
    return this.kills.filter((at) => at > this.world.now - day).length;
  }

  private wasHeldAt = -Infinity;

  private isServing(id: string) {
    return this.world.serving.get(id.split(" ")[0])?.id === id;
  }

  private answers(id: string) {
    return this.world.answers(this.world.servers.get(id));
  }

  private report(id: string) {
    return this.reported.add(id.split(" ")[0]);
  }

  private confirms(name: string) {
    const { world } = this;
    const { slots } = world.units.find((unit) => unit.name === name);
    return !world.detached.has(name) && slots.some((slot) => world.answers(world.serving.get(slot)));
  }

  private get hasDrift() {
    return this.world.detached.size > 0 || [...this.world.serving.values()].some(({ isLost }) => isLost);
  }

  hears(status: string, text: string) {
    const { world } = this;
    world.note(`  ${status}: ${text}`);
    this.messages++;
    const claim = this.claims.find(([pattern]) => pattern.test(text));
    this.expect(claim?.[1](...(claim[0].exec(text) ?? []).slice(1)), "every message is true", text);
    // Good news of one server is its own. Any other would be read as the end of an outage that goes on.
    const isGeneral = status === "recovered" && !/is live|confirm steps/.test(text);
    const down = [...world.serving.values()].find((each) => !each.isUp && this.reported.has(each.slot));
    this.expect(!isGeneral || !down, "every message is true", `"recovered" while ${down?.id} is down: ${text}`);
  }

  queued(text: string) {
    this.undelivered.push(text);
  }

  delivered(text: string) {
    this.expect(this.undelivered.shift() === text, "every message arrives", `"${text}" is out of turn`);
  }

  /** Called before time passes, with the instant up to which the world stays as it is. */
  passes(until: number) {
    const { world } = this;
    const { now, outages } = world;
    const isFree = world.isWatching && outages.network === 0;
    const isSound = isFree && world.reachesServers && world.reachesUpstream;
    if (world.holder) this.wasHeldAt = until;
    if (this.isWatcher && !isSound) this.foiledAt = until;
    this.cutOffSince = world.reachesServers ? Infinity : Math.min(this.cutOffSince, now);
    const owed = new Map<string, number>();
    const owe = (what: string, bound: number, promise: string) => {
      const since = this.owed.get(what) ?? now;
      owed.set(what, since);
      this.expect(until - since <= bound, promise, `${what} after ${Math.round((until - since) / minute)} minutes`);
    };
    if (isFree && outages.chat === 0 && this.undelivered.length > 0)
      owe("one is undelivered", 5 * minute, "every message arrives");
    const down = [...world.serving.values()].filter(({ isUp }) => !isUp);
    for (const { id, slot, unit, commit, isLost } of isFree ? down : []) {
      if (!this.reported.has(slot) && !this.reported.has("all"))
        owe(`${id} is down and not reported`, 5 * minute, "it is posted");
      const isBlocked = unit.handsOver && !isLost;
      const canBuild = world.reachesUpstream && commit <= world.pushed;
      const canReturn = unit.slots.length === 1 && world.keptIn(slot)?.isUp;
      if (!world.reachesServers || !(canBuild || canReturn)) continue;
      const isUsual = this.recentRuns(true) + this.recentKills < cap / 2 && this.foiledAt < now - 5 * hour;
      const bound = isUsual ? bounds.usual : bounds.always;
      if (!isBlocked) owe(`${id} is down${isUsual ? "" : ", on a bad day,"}`, bound, "the site is back");
      else if (!this.reported.has(`needs you ${slot}`))
        owe(`${id} needs a person, and nobody is told`, bounds.always, "it is posted");
    }
    for (const { name, hasConfirm } of isSound && down.length === 0 ? world.units : [])
      if (hasConfirm && world.detached.has(name) && world.deployed <= world.pushed)
        owe(`the address of ${name} is detached`, bounds.usual, "the site is back");
    if (isSound && down.length === 0) this.oweReleases(owe);
    for (const [what, since] of this.owed)
      if (!owed.has(what) && / is down(,|$)/.test(what) && !this.isServing(what.split(" is ")[0]))
        this.outages.push({ lasted: now - since, isUsual: !what.includes(",") });
    this.owed = owed;
  }

  /** The newest version or commit goes out, if it is good and nothing that a person did stands in its way. */
  private oweReleases(owe) {
    const { world } = this;
    const servers = [...world.serving.values()];
    const isOpen = (release: string) => !world.unwanted.has(release) && !this.blamed.has(release);
    const isOneProgram = servers.every(({ commit }) => commit === servers[0].commit && commit <= world.pushed);
    for (const { id, unit, version, edition } of servers) {
      const wanted = unit.reads && (world.pins.get(unit.reads) ?? world.newest(unit.reads));
      const isGood = (more) => world.qualityOf({ unit, version, edition, ...more }) === "good";
      if (
        unit.reads &&
        version !== wanted &&
        isGood({ version: wanted }) &&
        isOpen(`${unit.reads} ${wanted}`) &&
        isOneProgram
      )
        owe(`${id} lacks version ${wanted}`, bounds.release, "the next release is taken");
      const { editions } = world.commits[world.pushed];
      const isSound = Object.values(editions).every((each) => world.commits[each].quality === "good");
      const isFree = world.follows && !world.pins.has("program") && world.commits.length - 1 === world.pushed;
      if (isFree && isSound && isGood({}) && edition !== editions[unit.name] && isOpen(`program ${world.pushed}`))
        owe(`${id} lacks commit ${world.pushed}`, bounds.release, "the next release is taken");
    }
  }
}
