// What is true in a simulated month. The referee reads nothing else, and the watcher only what a poll could see.
import type { Dice } from "../../simulation/model/dice";

export const [second, minute, hour, day] = [1000, 60_000, 3_600_000, 86_400_000];

/** `fails`: it never passes its checks. `crashes`: it passes them, and each server dies within the hour. */
export type Quality = "good" | "fails" | "crashes";

export interface UnitSpec {
  name: string;
  slots: string[];
  /** The watched value that it is built on. */
  reads: string | undefined;
  keepPrevious: number;
  maxAge: number | undefined;
  hasConfirm: boolean;
  /** Its old server must be shown to have stopped. */
  handsOver: boolean;
}

export interface Server {
  id: string;
  slot: string;
  unit: UnitSpec;
  version: number | undefined;
  /** The last commit that changed its unit, and the last that was applied to it. */
  edition: number;
  commit: number;
  bornAt: number;
  isUp: boolean;
  /** The cloud no longer has it. */
  isLost: boolean;
  /** The server whose failure it was built for. */
  heals?: Server;
  keptUntil?: number;
  /** It only hangs, and will come back. */
  isMended?: boolean;
  /** It brought a new version, and no edit, to a slot whose release had lasted. */
  isValueRelease?: boolean;
}

/** History is one line. A commit that is not pushed is on a person's machine alone. */
export interface Commit {
  editions: Record<string, number>;
  quality: Quality;
}

export class World {
  now = 0;
  readonly units: UnitSpec[];
  readonly hasGit: boolean;
  readonly follows: boolean;
  /** By watched value: the quality of each version. Upstream has the last. */
  readonly versions: Record<string, Quality[]> = {};
  readonly commits: Commit[] = [{ editions: { web: 0, mail: 0 }, quality: "good" }];
  pushed = 0;
  /** The commit of the watcher's own folder. */
  folder = 0;
  readonly servers = new Map<string, Server>();
  /** By slot: the server that its address is meant to be on. */
  readonly serving = new Map<string, Server>();
  readonly detached = new Set<string>();
  /** How many outages of each kind are going on. `route` is the watcher's way to the servers, and `network` all its ways. */
  readonly outages = { upstream: 0, route: 0, network: 0, chat: 0 };
  /** Who has the stack's lock. */
  holder: "watcher" | "person" | "dead run" | undefined;
  isWatching = false;
  /** What people have asked for: by watched value, or "program". */
  readonly pins = new Map<string, number>();
  readonly unwanted = new Set<string>();
  /** The commit of the last deployment that ended well, unless that has been rolled back since. */
  deployed = 0;
  readonly story: [number, string][] = [];
  private readonly agenda: { at: number; act(): void }[] = [];

  constructor(readonly dice: Dice) {
    const unit = (name: string, slots: string[], reads: string | undefined): UnitSpec => ({
      ...{ name, slots, reads },
      keepPrevious: dice.pick([0, day, 7 * day]),
      maxAge: dice.chance(0.3) ? 7 * day : undefined,
      hasConfirm: dice.chance(0.6),
      handsOver: slots.length === 1 && dice.chance(0.1),
    });
    this.units = [unit("web", dice.chance(0.25) ? ["web[a]", "web[b]", "web[c]"] : ["web"], "image app")];
    if (dice.chance(0.4)) this.units.push(unit("mail", ["mail"], dice.pick([undefined, "url config"])));
    for (const { reads } of this.units) if (reads) this.versions[reads] = ["good"];
    this.hasGit = dice.chance(0.8);
    this.follows = this.hasGit && dice.chance(0.6);
  }

  get reachesServers() {
    return this.outages.route + this.outages.network === 0;
  }

  get reachesUpstream() {
    return this.outages.upstream + this.outages.network === 0;
  }

  newest(name: string) {
    return this.versions[name].length - 1;
  }

  qualityOf({ unit, version, edition }: Pick<Server, "unit" | "version" | "edition">): Quality {
    const both = [this.commits[edition].quality, unit.reads ? this.versions[unit.reads][version] : "good"];
    return both.includes("fails") ? "fails" : both.includes("crashes") ? "crashes" : "good";
  }

  /** Whether the watcher's check of the server would pass. */
  answers(server: Server | undefined) {
    return server?.isUp === true && this.reachesServers;
  }

  keptIn(slot: string) {
    for (const server of this.servers.values()) if (server.slot === slot && server.keptUntil > this.now) return server;
    return undefined;
  }

  note(text: string) {
    this.story.push([this.now, text]);
  }

  after(wait: number, act: () => void) {
    const at = this.now + wait;
    this.agenda.splice(this.agenda.findLastIndex((each) => each.at > at) + 1, 0, { at, act });
  }

  get nextAt() {
    return this.agenda.at(-1)?.at ?? Infinity;
  }

  happen() {
    this.agenda.pop().act();
  }
}

export function commitId(index: number) {
  return index.toString(16).padStart(7, "0").padEnd(40, "c");
}

export function commitIndex(id: string) {
  return Number.parseInt(id.slice(0, 7), 16);
}
