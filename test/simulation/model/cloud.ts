// The fake cloud: its provider's calls, and the machines that steps reach. It tells the referee before it acts.
import type { Referee } from "../referee/referee";
import { type Act, Luck, type StepPhase } from "./faults";
import type { ReaderKind } from "./program";
import { Door, type Key, type Link, namesOf, type Properties, Server } from "./things";

export type Kind = ReaderKind | "Server" | "Key";

export interface StepCall {
  phase: StepPhase;
  role: string;
  /** The server that the step is meant for, its generation, and the address at which the step looks for it. */
  server?: string;
  number?: number;
  address?: string;
  peers?: string[];
  /** The check is given less time than it takes. */
  hurried?: boolean;
}

/** An error that the cloud answers with. */
export class Refusal extends Error {
  override stack = "";
}

const refusal = new Refusal("The cloud refused.");

const replacing: Partial<Record<Kind, string[]>> = {
  Key: ["version"],
  Association: ["target"],
  Attachment: ["target"],
  Volume: ["target", "setting"],
};
const settings = ["version", "release", "key", "uses", "target", "weights", "setting", "ttl"];

function isSame(a: unknown, b: unknown) {
  return a === b || (Array.isArray(a) && Array.isArray(b) && String(a) === String(b));
}

/** The provider's diff. */
export function difference(kind: Kind, olds: Properties, news: Properties) {
  const changed = settings.filter((key) => !isSame(olds[key], news[key]));
  return { changed, replaces: changed.filter((key) => replacing[kind]?.includes(key)) };
}

export class Cloud {
  referee!: Referee;
  luck = new Luck({}, 0, () => {});
  run = 0;
  /** Every server that there has been. */
  readonly servers: Server[] = [];
  readonly keys = new Map<string, Key>();
  readonly links = new Map<string, Link>();
  readonly doors = new Map<string, Door>();
  /** Released addresses at which somebody else's machine answers. */
  readonly strangers = new Set<string>();
  /** Released addresses that the next servers get. */
  readonly spare: string[] = [];
  private count = 0;

  constructor(readonly note: (line: string) => void) {}

  server(id: unknown) {
    return this.servers.find((server) => server.id === id || server.address === id);
  }

  newAddress() {
    return `203.0.${++this.count >> 8}.${this.count & 255}`;
  }

  create(kind: Kind, urn: string, inputs: Properties): { id: string; outputs: Properties } {
    const id = `${kind.toLowerCase()}${++this.count}`;
    if (kind === "Server") return { id, outputs: this.createServer(id, urn, inputs) };
    const made = { id, urn, bornInRun: this.run, leaked: false };
    if (kind === "Key") {
      this.referee.beforePlainChange(urn);
      this.call("create", `key v${inputs.version}`, () =>
        this.keys.set(id, { ...made, version: Number(inputs.version) }),
      );
      return { id, outputs: inputs };
    }
    const name = String(inputs.door);
    const door = this.doors.get(name) ?? new Door(name, kind);
    this.doors.set(name, door);
    this.point({ ...made, door, inputs }, urn, inputs);
    return { id, outputs: inputs };
  }

  update(kind: Kind, urn: string, id: string, inputs: Properties): Properties {
    if (kind !== "Server") {
      this.point(this.links.get(id) as Link, urn, inputs);
      return inputs;
    }
    const server = this.server(id) as Server;
    const uses = this.serversIn(inputs.uses, server.name);
    if (!server.exists) this.refuse("create", server.name, server.role);
    this.referee.beforeUpdate(server, uses);
    const change = () => Object.assign(server, { release: inputs.release, key: inputs.key, uses, unsettled: true });
    this.call("create", server.name, change, server.role, "update");
    return { ...inputs, publicIp: server.address };
  }

  delete(kind: Kind, urn: string, id: string) {
    if (kind === "Server") {
      const server = this.server(id) as Server;
      if (!server.exists) return;
      this.referee.beforeDelete(server);
      this.call("delete", server.name, () => Object.assign(server, { exists: false, live: false }), server.role);
    } else if (kind === "Key") {
      const key = this.keys.get(id);
      if (!key) return;
      this.referee.beforeKeyDelete(key, urn);
      this.call("delete", `key v${key.version}`, () => this.keys.delete(id));
    } else this.detach(this.links.get(id) as Link, urn);
  }

  /** Returns nothing if the resource has gone. */
  read(kind: Kind, id: string, inputs: Properties): { inputs: Properties; outputs: Properties } | undefined {
    if (kind === "Record") return { inputs, outputs: inputs };
    const server = kind === "Server" ? this.server(id) : undefined;
    const link = this.links.get(id);
    const subject = server?.name ?? link?.door.name ?? "key";
    this.luck.point("read", subject);
    if (this.luck.fails("read", subject)) this.refuse("read", subject, server?.role ?? subject);
    if (server) {
      server.readInRun = this.run;
      if (!server.exists) return undefined;
      const uses = server.uses.map((used) => used.id);
      const now = { ...inputs, release: server.release, uses, ...(server.key && { key: server.key }) };
      return { inputs: now, outputs: { ...now, publicIp: server.address } };
    }
    if (!link) return this.keys.has(id) ? { inputs, outputs: inputs } : undefined;
    const { door } = link;
    door.readInRun = this.run;
    const isThere =
      kind === "Attachment" ? door.servers.includes(this.server(link.inputs.target) as Server) : door.holder === link;
    if (!isThere) return undefined;
    if (replacing[kind]) return { inputs: link.inputs, outputs: link.inputs };
    const ids = door.servers.map((on) => on.id);
    const { target, ...rest } = link.inputs;
    door.wasUnassigned ||= ids.length === 0;
    const now = Array.isArray(target) ? { ...rest, target: ids } : ids[0] ? { ...rest, target: ids[0] } : rest;
    return { inputs: now, outputs: now };
  }

  /** Returns whether the step passed. */
  step(call: StepCall) {
    const { phase, role, address } = call;
    const server = this.server(call.server);
    const subject = server?.name ?? role;
    this.luck.point(phase, subject);
    const reached = server?.exists && server.address === address ? server : this.machineAt(address);
    this.referee.beforeStep(call, server, reached);
    const needsAnswer = server !== undefined && phase !== "leave";
    const silent = needsAnswer && (reached === undefined || (reached !== "stranger" && reached.dead));
    const passed =
      !silent && !call.hurried && !(server && this.luck.cutsOff(subject)) && !this.luck.fails(phase, subject);
    if (phase !== "health" || !passed) this.note(`  ${phase} ${subject}${passed ? "" : ": FAILS"}`);
    this.referee.afterStep(call, reached === server || phase === "leave" || !passed ? server : undefined, passed);
    this.luck.point(`record ${phase}`, subject);
    return passed;
  }

  private machineAt(address: string | undefined) {
    if (this.strangers.has(address ?? "")) return "stranger";
    return this.servers.find((server) => server.exists && server.address === address);
  }

  private createServer(id: string, urn: string, inputs: Properties) {
    const number = Number(/:Generation(\d+)\$/.exec(urn)?.[1] ?? 0);
    const server = new Server(id, urn, this.run, String(inputs.role), inputs.member as string | undefined, number);
    server.release = Number(inputs.release);
    server.key = inputs.key as string | undefined;
    server.uses = this.serversIn(inputs.uses, server.name);
    this.referee.beforeCreate(server);
    const create = () => {
      server.address = this.spare.pop() ?? this.newAddress();
      this.servers.push(server);
    };
    this.call("create", server.name, create, server.role, "create", server.uses);
    return { ...inputs, publicIp: server.address };
  }

  private serversIn(value: unknown, reader: string) {
    return [value].flat().map((id) => this.server(id) ?? this.referee.hole(reader));
  }

  private call(act: Act, subject: string, change: () => unknown, owner = "key", verb: string = act, on: Server[] = []) {
    this.luck.point(verb, subject);
    if (this.luck.fails(act, subject)) this.refuse(act, subject, owner);
    change();
    this.referee.changed();
    this.note(`  ${verb} ${subject}${on.length > 0 ? `, on ${namesOf(on)}` : ""}`);
    this.luck.point(`record ${verb}`, subject);
  }

  private refuse(act: Act, subject: string, owner: string): never {
    this.note(`  ${act} ${subject}: FAILS`);
    this.referee.failed(act, owner);
    throw refusal;
  }

  /** Creates or updates a reader. */
  private point(link: Link, urn: string, inputs: Properties) {
    const { door } = link;
    const { name, kind } = door;
    const isNew = !this.links.has(link.id);
    const targets = inputs.target === undefined && door.wasUnassigned ? [] : this.serversIn(inputs.target, name);
    const refuse = () => this.refuse("switch", name, name);
    this.luck.point("switch", name);
    this.referee.beforePoint(door, urn, targets, isNew ? undefined : link.inputs, inputs);
    if (kind !== "Record" && targets.some((server) => !server.exists && !door.servers.includes(server))) refuse();
    if (kind === "Volume" && door.servers.some((server) => !targets.includes(server))) refuse();
    const fails = this.luck.fails("switch", name);
    // An update can fail and still land, or land by half. Only a provider that can read will ever find that out.
    if (fails && (isNew || (kind !== "Address" && kind !== "Elastic") || this.luck.dice.chance(0.6))) refuse();
    if (kind === "Elastic" && !isNew && door.servers[0] !== targets[0]) {
      this.show(door, []);
      this.luck.point("record detach", name);
      if (fails) refuse();
    }
    const setting = fails ? link.inputs.setting : inputs.setting;
    this.links.set(link.id, Object.assign(link, { inputs: { ...inputs, setting }, urn, leaked: false }));
    door.settings.push(setting);
    if (isNew || (kind === "Record" && !door.holder)) door.holder = link;
    if (door.holder === link || kind === "Attachment" || kind === "Record") {
      for (const server of targets) door.madeBy.set(server, link);
      this.show(door, kind === "Attachment" ? [...new Set([...door.servers, ...targets])] : targets);
    }
    if (kind === "Association" && isNew) for (const server of targets) this.readdress(server, "stranger");
    this.luck.point("record switch", name);
    if (fails) refuse();
  }

  private detach(link: Link, urn: string) {
    const { door } = link;
    const { name, kind } = door;
    this.luck.point("detach", name);
    this.referee.beforeDetach(door, urn);
    if (this.luck.fails("detach", name)) this.refuse("detach", name, name);
    if (kind === "Attachment") {
      const others = door.servers.filter((on) => on !== this.server(link.inputs.target));
      this.show(door, others);
    } else if (door.holder === link) {
      door.holder = undefined;
      this.show(door, []);
    }
    door.deleteIsLost = true;
    this.luck.point("record detach", name);
    door.deleteIsLost = false;
  }

  private show(door: Door, servers: Server[]) {
    this.referee.moved(door, servers);
    door.servers = servers;
    door.drifted = false;
    door.deleteIsLost = false;
    door.cutShortInRun = undefined;
    door.changedInRun = this.run;
    this.note(`  ${door.name} -> ${namesOf(servers)}`);
  }

  readdress(server: Server, heir: "stranger" | "successor" | undefined) {
    if (heir === "stranger") this.strangers.add(server.address);
    if (heir === "successor") this.spare.push(server.address);
    server.address = this.newAddress();
    server.readInRun = 0;
  }
}
