import { awsKinds } from "../aws/kinds.js";
import { digitaloceanKinds } from "../resources/digitalocean.js";
import { hetznerKinds } from "../resources/hetzner.js";
import type { Kind, Resource, World } from "../resources/kind.js";
import { labKinds } from "../resources/lab.js";
import { linodeKinds } from "../resources/linode.js";
import { Queue } from "../system.js";
import { Faults } from "./faults.js";
import type { Network } from "./network.js";
import type { Call, Operation, Properties, ResourceType } from "./record.js";

const kinds: Record<string, Kind> = { ...labKinds, ...digitaloceanKinds, ...hetznerKinds, ...linodeKinds, ...awsKinds };

export function kindOf(token: string): Kind {
  const kind = kinds[token];
  if (!kind) throw new Error(`the lab has no resource type ${token}`);
  return kind;
}

/** Who is calling, and about what. */
export interface Request {
  token: string;
  /** The resource's name in the program. */
  label: string;
  urn: string;
  /** Aborts when the caller dies. */
  gone: AbortSignal;
}

/** A request that does not come from a provider of the lab. */
export function byHand(token: string, label: string): Request {
  return { token, label, urn: "", gone: new AbortController().signal };
}

/** The cloud's side of every call: it keeps the inventory and the log, and lets faults strike. */
export class Api {
  readonly faults = new Faults();
  readonly log: Call[] = [];
  readonly resources = new Map<string, Resource>();
  /** Each hears of a call that has had its effect, before the caller does. */
  readonly followers: ((call: Call) => Promise<void>)[] = [];
  peakServers = 0;
  private readonly effects = new Queue();
  private lastId = 1000;
  private closed = false;

  constructor(
    private readonly network: Network,
    private readonly defaults: World["defaults"],
  ) {}

  all(type?: ResourceType): Resource[] {
    return [...this.resources.values()].filter((resource) => resource.type === (type ?? resource.type));
  }

  create(request: Request, inputs: Properties): Promise<Resource> {
    return this.perform("create", request, undefined, inputs, async (kind, call, world) => {
      this.refuseDuplicate(kind, inputs);
      const { type, name } = call;
      const resource: Resource = { type, token: request.token, id: String(++this.lastId), name, inputs, outputs: {} };
      try {
        await kind.create?.(resource, world);
      } catch (error) {
        await resource.machine?.destroy();
        throw error;
      }
      call.id = resource.id;
      this.resources.set(resource.id, resource);
      this.peakServers = Math.max(this.peakServers, this.all("Server").length);
      return resource;
    });
  }

  update(request: Request, id: string, inputs: Properties): Promise<Resource> {
    return this.perform("update", request, id, inputs, async (kind, call, world) => {
      const resource = world.get(kind.type, id);
      this.refuseDuplicate(kind, inputs, resource);
      await kind.update?.(resource, inputs, world);
      return Object.assign(resource, { inputs, name: call.name });
    });
  }

  /** Deleting what is already gone succeeds, as real providers make it. */
  delete(request: Request, id: string, lastKnownInputs: Properties): Promise<void> {
    const inputs = this.resources.get(id)?.inputs ?? lastKnownInputs;
    return this.perform("delete", request, id, inputs, async (kind, _call, world) => {
      const resource = this.resources.get(id);
      if (resource) await kind.delete?.(resource, world);
      this.resources.delete(id);
    });
  }

  /** Refuses all further calls, and ends every server. */
  async close(): Promise<void> {
    this.closed = true;
    this.faults.clear();
    await this.effects.add(() => Promise.all(this.all().map(({ machine }) => machine?.destroy())));
  }

  private async perform<T>(
    op: Operation,
    { token, label, urn, gone }: Request,
    id: string | undefined,
    inputs: Properties,
    effect: (kind: Kind, call: Call, world: World) => Promise<T>,
  ): Promise<T> {
    const kind = kindOf(token);
    const name = String(inputs.name ?? inputs.label ?? label);
    const time = Date.now();
    const call: Call = {
      op,
      type: kind.type,
      name,
      urn,
      id,
      inputs,
      time,
      outcome: "pending",
      applied: false,
      moves: [],
    };
    this.log.push(call);
    try {
      await this.faults.strike(call, "before", gone);
      const result = await this.effects.add(() => {
        if (this.closed) throw new Error("the cloud has stopped");
        if (gone.aborted) throw new Error("the caller is gone");
        return effect(kind, call, this.worldFor(call));
      });
      call.applied = true;
      for (const follow of this.followers) await follow(call);
      await this.faults.strike(call, "after", gone);
      call.outcome = gone.aborted ? "abandoned" : "ok";
      return result;
    } catch (error) {
      call.outcome = gone.aborted ? "abandoned" : "failed";
      call.error = (error as Error).message;
      throw error;
    } finally {
      call.ended = Date.now();
    }
  }

  private worldFor(call: Call): World {
    return {
      network: this.network,
      defaults: this.defaults,
      all: (type) => this.all(type),
      get: (type, id) => {
        const resource = this.resources.get(String(id));
        if (resource?.type !== type) throw new Error(`${type} ${id} was not found`);
        return resource;
      },
      moved: (move) => call.moves.push(move),
      pulled: (what) => Object.assign(call, { pulled: [...(call.pulled ?? []), what] }),
      later: (milliseconds, effect) =>
        void setTimeout(() => this.effects.add(() => (this.closed ? undefined : effect())), milliseconds).unref(),
    };
  }

  private refuseDuplicate(kind: Kind, inputs: Properties, self?: Resource): void {
    const name = kind.uniqueName?.(inputs);
    if (name !== undefined && this.all(kind.type).some((other) => other !== self && other.inputs.name === name)) {
      throw new Error(`a ${kind.type} named "${name}" already exists`);
    }
  }
}
