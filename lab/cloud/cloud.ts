import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { type Aws, startAws } from "../aws/index.js";
import { Load, type LoadOptions } from "../client/load.js";
import { createEnvironment, type Environment, Project } from "../client/workstation.js";
import { Writer } from "../client/writer.js";
import { installPlugins } from "../provider/plugins.js";
import type { Resource } from "../resources/kind.js";
import { targetsOf } from "../resources/load-balancer.js";
import { Service } from "../service/index.js";
import { folders } from "../system.js";
import { type Acme, startAcme } from "./acme.js";
import { Api, byHand } from "./api.js";
import { type Dns, startDns } from "./dns.js";
import type { Faults } from "./faults.js";
import { generateKey, type KeyPair } from "./machine.js";
import { Network } from "./network.js";
import { type Call, type Match, type Move, matches, type Properties, type ResourceType } from "./record.js";
import { Resolver } from "./resolver.js";
import { type S3, type S3Options, startS3 } from "./s3.js";
import { Server } from "./server.js";

export interface CloudOptions {
  /** Makes servers mere records with an address, unless they say otherwise. */
  bare?: boolean;
  /** How long after each boot sshd starts, unless a server says otherwise. */
  bootDelayMs?: number;
  /** Whether a new server gets the lowest free address, even a deleted server's. True by default. */
  reuseAddresses?: boolean;
}

/** A cloud, as a test or the demo sees it. It lives in this process, which must not block while Pulumi runs. */
export class Cloud {
  /** A folder in memory that goes with the cloud. */
  readonly folder: string;
  /** Where servers reach what this process serves. */
  readonly gateway: string;
  /** The whole environment for Pulumi or changeover. */
  readonly env: Environment;
  readonly faults: Faults;
  private readonly resolver: Resolver;
  private dns: Dns | undefined;
  private readonly cleanUps: (() => unknown)[];

  private constructor(
    private readonly network: Network,
    private readonly api: Api,
    readonly key: KeyPair,
    stopPlugins: () => void,
  ) {
    this.folder = network.folder;
    this.gateway = network.gateway;
    this.env = this.freshEnv();
    this.resolver = new Resolver(api);
    this.faults = api.faults;
    this.cleanUps = [() => network.close(), () => api.close(), stopPlugins];
  }

  static async start({ bare = false, bootDelayMs = 0, reuseAddresses = true }: CloudOptions = {}): Promise<Cloud> {
    folders();
    const network = await Network.open(reuseAddresses);
    const api = new Api(network, { bare, bootDelayMs });
    const key = await generateKey(join(network.folder, "key"));
    return new Cloud(network, api, key, await installPlugins(api, join(network.folder, "bin")));
  }

  async stop(): Promise<void> {
    for (const cleanUp of this.cleanUps.splice(0).reverse()) await cleanUp();
  }

  /** Like `env`, with another empty home folder. */
  freshEnv(): Environment {
    return createEnvironment(this.folder, this.key);
  }

  project(files: Record<string, string> = {}): Project {
    return new Project(this.folder, files);
  }

  load(url: string, options?: LoadOptions): Load {
    const load = new Load(url, options, (host) =>
      this.dns && host.endsWith(this.dns.zone) ? this.dns.resolve(host) : (this.resolve(host) ?? host),
    );
    this.cleanUps.push(() => load.stop());
    return load;
  }

  write(url: string, options?: LoadOptions): Writer {
    const writer = new Writer(url, options);
    this.cleanUps.push(() => writer.stop());
    return writer;
  }

  async startAcme(): Promise<Acme> {
    const acme = await startAcme(this.network);
    this.cleanUps.push(acme.stop);
    return acme;
  }

  async startS3(options: S3Options = {}): Promise<S3> {
    const s3 = await startS3(this.folder, this.gateway, options);
    this.cleanUps.push(s3.stop);
    return s3;
  }

  /** A real caching resolver, which `load` then uses for the names in its zone. */
  async startDns(): Promise<Dns> {
    this.dns = await startDns(this.api, this.network);
    this.cleanUps.push(this.dns.stop);
    return this.dns;
  }

  /** A stand-in for Pulumi Cloud. */
  async startService(): Promise<Service> {
    const service = await Service.start();
    this.cleanUps.push(() => service.stop());
    return service;
  }

  async startAws(): Promise<Aws> {
    const aws = await startAws(this.api, this.network);
    this.cleanUps.push(aws.stop);
    return aws;
  }

  /** Every create, update and delete, in the order of arrival. */
  get log(): readonly Call[] {
    return this.api.log;
  }

  calls(match: Match = {}): Call[] {
    return this.log.filter((call) => matches(call, match));
  }

  /** The log from an index on, as lines like "create Server web-1" and "update FloatingIp ip (failed)". */
  transcript(from = 0): string[] {
    const line = ({ op, type, name, outcome }: Call): string =>
      `${op} ${type} ${name}${outcome === "ok" ? "" : ` (${outcome})`}`;
    return this.log.slice(from).map(line);
  }

  get moves(): Move[] {
    return this.log.flatMap((call) => call.moves).sort((a, b) => a.time - b.time);
  }

  /** Each detach of a volume that a running server had mounted or open, as "data from web-1". */
  get pulledVolumes(): string[] {
    return this.log.flatMap((call) => call.pulled ?? []);
  }

  /** The servers on which this service started while a copy of it was running anywhere in the cloud. */
  overlaps(service: string): string[] {
    const file = join(this.folder, "services", `${service}.overlaps`);
    return existsSync(file) ? readFileSync(file, "utf8").trim().split("\n") : [];
  }

  /** The most servers that existed at once. */
  get peakServers(): number {
    return this.api.peakServers;
  }

  resetPeak(): void {
    this.api.peakServers = this.servers().length;
  }

  /** What exists now, oldest first. */
  resources(type?: ResourceType): Resource[] {
    return this.api.all(type);
  }

  servers(): Server[] {
    return this.resources("Server").map((resource) => new Server(resource));
  }

  /** The server with this name, id or address, or the one that holds this floating address. */
  server(key: string): Server {
    const server =
      this.servers().find(({ name, id, address }) => [name, id, address].includes(key)) ?? this.serving(key);
    if (!server) throw new Error(`No server is "${key}". There are: ${this.servers().map(({ name }) => name)}`);
    return server;
  }

  /** The server that holds a floating address: by default, the oldest address. */
  serving(address?: string): Server | undefined {
    const floating = this.resources("FloatingIp").find(({ outputs }) => !address || outputs.address === address);
    return floating?.holder && new Server(floating.holder);
  }

  /** The servers that are registered with a balancer: by default, the oldest balancer. */
  targets(address?: string): Server[] {
    const balancer = this.resources("LoadBalancer").find(({ outputs }) => !address || outputs.address === address);
    return targetsOf(balancer).map((id) => this.server(id));
  }

  /** What clients get for a DnsRecord's name, which may be an answer that they have cached. */
  resolve(name: string): string | undefined {
    return this.resolver.resolve(name);
  }

  /** Creates a resource, of a lab type or any Pulumi token, as a person would in the cloud's console, behind Pulumi's back. */
  create(type: ResourceType | "StaticIp" | `${string}:${string}`, inputs: Properties = {}): Promise<Resource> {
    return this.api.create(byHand(type.includes(":") ? type : `lab:index:${type}`, type), inputs);
  }

  /** Creates a server that accepts `key`. */
  async createServer(name: string, inputs: Properties = {}): Promise<Server> {
    return new Server(await this.create("Server", { name, sshKeys: [this.key.publicKey], ...inputs }));
  }

  /** Changes some inputs of a resource, behind Pulumi's back. */
  async update(id: string, changes: Properties): Promise<void> {
    const { token, name, inputs } = this.existing(id);
    await this.api.update(byHand(token, name), id, { ...inputs, ...changes });
  }

  /** Deletes a resource, behind Pulumi's back. */
  async delete(id: string): Promise<void> {
    const { token, name, inputs } = this.existing(id);
    await this.api.delete(byHand(token, name), id, inputs);
  }

  private existing(id: string): Resource {
    const resource = this.api.resources.get(id);
    if (!resource) throw new Error(`The cloud has no resource with the id ${id}`);
    return resource;
  }
}
