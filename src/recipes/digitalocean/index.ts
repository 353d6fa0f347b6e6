import { Droplet, type DropletArgs, DropletSnapshot } from "@pulumi/digitalocean";
import type * as pulumi from "@pulumi/pulumi";
import { BaseImage, type BaseImageArgs, type ImageCloud, type ImageServer } from "../../index";

const droplets: ImageCloud<Omit<DropletArgs, "name">> = {
  server(name, args, opts): ImageServer {
    const { id, ipv4Address } = new Droplet("builder", { ...args, name }, opts);
    return { id, address: ipv4Address };
  },
  // A refresh reads dropletId from the snapshot, long after that Droplet was deleted.
  snapshot: (name, dropletId, opts) =>
    new DropletSnapshot("image", { name, dropletId }, { ...opts, ignoreChanges: ["dropletId"] }).id,
};

/** A base image on DigitalOcean. Droplets that start from it must be in its region, and have a disk at least as large. */
export class DropletImage extends BaseImage<Omit<DropletArgs, "name">> {
  constructor(name: string, args: BaseImageArgs<Omit<DropletArgs, "name">>, opts?: pulumi.ComponentResourceOptions) {
    super(name, droplets, args, opts);
  }
}
