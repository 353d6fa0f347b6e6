import type * as pulumi from "@pulumi/pulumi";
import type { Connection } from "../actions";
import { beginImage, finishImage } from "../actions/base-image";
import type { Duration } from "../core/duration";
import type { Inputs } from "../steps/action";
import { checkKeys, misuse } from "../steps/misuse";
import { later, toData } from "../steps/values";
import type { Generation } from "./generation";
import { activeSession } from "./session";
import { Temporary } from "./temporary";
import { Unit } from "./unit";

/** The temporary server that an image is taken from. */
export interface ImageServer {
  id: pulumi.Input<string>;
  /** Where its steps log in. */
  address: pulumi.Input<string>;
}

/** How a cloud makes a server, and an image of one. Give `opts` to every resource. */
export interface ImageCloud<Server> {
  /** Declares the temporary server. It runs only while an image is built, so it must take all that may change from `args`. */
  server(name: string, args: Server, opts: pulumi.CustomResourceOptions): ImageServer;
  /** Declares the snapshot, and returns the ID that servers start from. */
  snapshot(name: string, serverId: pulumi.Output<string>, opts: pulumi.CustomResourceOptions): pulumi.Input<string>;
}

export interface BaseImageArgs<Server> {
  /** The temporary server's arguments. A change builds a new image. */
  server: Server;
  /** How to log in to it, as root or as a user who may `sudo`. A change builds nothing. */
  login: { [Key in keyof Omit<Connection, "host">]?: Inputs<Connection[Key]> };
  /** Declares the steps whose work the image keeps. A change to them builds a new image. */
  build(base: Pick<Generation, "provision">, host: Inputs<Connection>): void | Promise<void>;
  /** Rebuilds an image that is older than this, and with it the servers that were started from it. */
  maxAge?: Duration;
}

/** A snapshot of a server on which the slow first steps have run. It is a unit, whose generations are snapshots. */
export class BaseImage<Server> extends Unit<Server, Promise<{ id: pulumi.Input<string> }>> {
  constructor(
    name: string,
    cloud: ImageCloud<Server>,
    args: BaseImageArgs<Server>,
    opts?: pulumi.ComponentResourceOptions,
  ) {
    checkBaseImage(name, cloud, args);
    const { server, maxAge } = args;
    super(
      name,
      { inputs: server, maxAge, scratch: true, promote: "always", build: (gen) => declareImage(gen, cloud, args) },
      opts,
    );
  }

  /** The snapshot's ID, for a server's image. It resolves only once the snapshot is complete. */
  get id(): pulumi.Output<string> {
    return this.outputs.id;
  }
}

function checkBaseImage<Server>(name: string, cloud: ImageCloud<Server>, args: BaseImageArgs<Server>): void {
  if (typeof cloud?.server !== "function" || typeof cloud.snapshot !== "function") {
    throw misuse(
      `The base image ${name} was not given a cloud.`,
      'Import DropletImage from "changeover/digitalocean" or Ec2Image from "changeover/aws", or give { server, snapshot } second.',
    );
  }
  checkKeys(`Base image "${name}"`, args, ["server", "login", "build", "maxAge"]);
  if (typeof args.build !== "function")
    throw misuse(`${name} has no build function.`, "Add build(base, host) { base.provision(…) }.");
  if (args.server === undefined)
    throw misuse(`${name} has no server.`, "Add server: { … }, with the arguments of the server to take it from.");
  if (Object.getPrototypeOf(args.login ?? 0) !== Object.prototype || "host" in args.login) {
    throw misuse(
      `The login of ${name} must be a connection without its host.`,
      'Write login: { user: "root", privateKey }. Each field may be an Output.',
    );
  }
}

/** The same value, with no dependency on the resources that it came from. */
function detached(value: pulumi.Input<string>): pulumi.Output<string> {
  return later(toData(value, { what: "The temporary server", resources: "id" }));
}

async function declareImage<Server>(
  gen: Generation,
  cloud: ImageCloud<Server>,
  { server, login, build }: BaseImageArgs<Server>,
): Promise<{ id: pulumi.Input<string> }> {
  const isBuilt = activeSession().current?.order.stored?.seal !== undefined;
  const made = isBuilt ? { id: "", address: "" } : cloud.server(gen.name, server, { parent: new Temporary(gen) });
  const connection = { ...login, host: detached(made.address) } as Inputs<Connection>;
  // All else takes the server from this step's result, so that it looks the same to a run that finds the server gone.
  const builder = gen.provision("first login", beginImage({ connection, id: detached(made.id) }));
  const host = { ...login, host: builder.address } as Inputs<Connection>;
  await build({ provision: (...step) => gen.provision(...step) }, host);
  const serverId = gen.provision("remove identity", finishImage({ connection: host, id: builder.id }));
  return { id: cloud.snapshot(gen.name, serverId, { parent: gen }) };
}
