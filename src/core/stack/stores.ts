// The resource types that plainly keep data, as the clouds' providers name them.
import { typeOf } from "./urn";

const storeNames = [
  String.raw`\w*(Volume|Disk|Bucket|FileSystem|Filesystem|Database)(V\d)?`,
  String.raw`Database(Cluster|Instance|Db|Mysql|Postgresql)(V\d)?`,
  "PersistentVolumeClaim|StorageAccount|StorageBox|BlockStorage|ObjectStorage|FileShare|RdbInstance",
];
const storeTypes = [
  String.raw`aws(-native)?:(rds|docdb|neptune|redshift|memorydb)(/\w+)?:(DB|Db)?(Instance|Cluster)`,
  String.raw`aws(-native)?:dynamodb(/\w+)?:(Global)?Table`,
  String.raw`gcp:(filestore|spanner|bigtable|alloydb)/\w+:(Instance|Cluster)`,
  String.raw`azure(-native)?:(dbfor)?(postgresql|mysql)(/\w+)?:(Flexible)?Server`,
  String.raw`azure:storage/\w+:(Account|Container|Share)`,
];
const store = new RegExp(`:(${storeNames.join("|")})$|^(${storeTypes.join("|")})$`);
/** These only join a store to a machine. */
const attachment = /:Attached\w+$/;
const machine =
  /:(\w*(Droplet|Server|Instance|VirtualMachine|Container)|Machine|Device|Vm|VM|VmQemu)(V\d)?$|^libvirt:.*:Domain$/;

/** A volume, bucket or database. */
export function isStore(urn: string): boolean {
  return store.test(typeOf(urn)) && !attachment.test(typeOf(urn));
}

/** A server, which has a disk of its own. */
export function isMachine(urn: string): boolean {
  return isMachineType(typeOf(urn));
}

export function isMachineType(type: string): boolean {
  return machine.test(type);
}

const volumeAttachment = /:\w*((Volume|Disk)Attach(ment)?|Attached(Volume|Disk))(V\d)?$/;
const volume = /:\w*(Volume|Disk|BlockStorage)(V\d)?$/;

/** On AWS, a server loses its own public address when one of these arrives, and gets another when it leaves. */
export function changesAddress(urn: string): boolean {
  return /:(\w*Association|Eip|EIP|StaticIpAttachment)$/.test(typeOf(urn));
}

export function isVolumeAttachment(urn: string): boolean {
  return volumeAttachment.test(typeOf(urn));
}

/** It can put a volume on a server: an attachment, or a volume that names its server itself. */
export function attachesVolume(urn: string): boolean {
  return isVolumeAttachment(urn) || volume.test(typeOf(urn));
}
