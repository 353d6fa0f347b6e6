import { AmiFromInstance, Instance, type InstanceArgs } from "@pulumi/aws/ec2";
import * as pulumi from "@pulumi/pulumi";
import { BaseImage, type BaseImageArgs, type ImageCloud, type ImageServer } from "../../index";

const instances: ImageCloud<InstanceArgs> = {
  server(name, args, opts): ImageServer {
    const tags = pulumi.output(args.tags).apply((given) => ({ Name: name, ...given }));
    const { id, publicIp, privateIp } = new Instance("builder", { ...args, tags }, opts);
    return { id, address: pulumi.all([publicIp, privateIp]).apply(([outside, inside]) => outside || inside) };
  },
  // The provider deletes the EBS snapshots behind the AMI along with it.
  snapshot: (name, sourceInstanceId, opts) =>
    new AmiFromInstance("image", { name, sourceInstanceId, tags: { Name: name } }, opts).id,
};

/** A base image on AWS: an AMI. The steps use the instance's public address, or its private one if it has no other. */
export class Ec2Image extends BaseImage<InstanceArgs> {
  constructor(name: string, args: BaseImageArgs<InstanceArgs>, opts?: pulumi.ComponentResourceOptions) {
    super(name, instances, args, opts);
  }
}
