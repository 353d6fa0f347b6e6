// A security group has a unique name, cannot be changed in place, and cannot be deleted while it is in use.
// As a unit, it is swapped by one `changeover up`: new group, new rules, move the service, delete the old group.
import * as lab from "@changeover/lab";
import * as pulumi from "@pulumi/pulumi";
import { Unit } from "changeover";

const ports = new pulumi.Config().getObject<number[]>("ports") ?? [80, 443];

const group = new Unit("group", {
  inputs: { ports },
  build(gen, inputs) {
    const { id } = new lab.SecurityGroup("group", { name: gen.name }, { parent: gen });
    for (const port of inputs.ports) new lab.Rule(`port-${port}`, { securityGroupId: id, port }, { parent: gen });
    return { id };
  },
});

new lab.Server("service", { name: "service", securityGroupIds: [group.outputs.id] });
