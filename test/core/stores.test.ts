import { expect, test } from "vitest";
import { isMachine, isStore } from "../../src/core/stack/stores.js";

const urnOf = (type) => `urn:pulumi:dev::app::changeover:web:Generation1$${type}::it`;
const kinds = {
  store: `aws:ebs/volume:Volume aws:s3/bucketV2:BucketV2 aws:rds/instance:Instance aws:rds/cluster:Cluster
    aws:efs/fileSystem:FileSystem aws:dynamodb/table:Table aws-native:rds:DbInstance gcp:compute/regionDisk:RegionDisk
    gcp:sql/databaseInstance:DatabaseInstance azure:compute/managedDisk:ManagedDisk azure-native:storage:StorageAccount
    azure:postgresql/flexibleServer:FlexibleServer digitalocean:index/spacesBucket:SpacesBucket
    digitalocean:index/databaseCluster:DatabaseCluster linode:index/databasePostgresqlV2:DatabasePostgresqlV2
    hcloud:index/volume:Volume cloudflare:index/r2Bucket:R2Bucket kubernetes:core/v1:PersistentVolumeClaim`,
  machine: `aws:ec2/instance:Instance digitalocean:index/droplet:Droplet hcloud:index/server:Server
    azure:compute/linuxVirtualMachine:LinuxVirtualMachine libvirt:index/domain:Domain`,
  other: `aws:ec2/volumeAttachment:VolumeAttachment aws:s3/bucketPolicy:BucketPolicy gcp:compute/attachedDisk:AttachedDisk
    digitalocean:index/databaseFirewall:DatabaseFirewall digitalocean:index/domain:Domain aws:ecs/cluster:Cluster`,
};

test.each(Object.entries(kinds))("each %s is known by its type", (kind, types) => {
  const kindOf = (type) => (isStore(urnOf(type)) ? "store" : isMachine(urnOf(type)) ? "machine" : "other");
  expect(types.split(/\s+/).filter((type) => kindOf(type) !== kind)).toEqual([]);
});
