// A service that stays at zero servers until its data is ready: `changeover run seed --arg rows=1000`.
import * as lab from "@changeover/lab";
import { Fleet, Param, sh, ssh, Workflow } from "changeover";

const { publicKey, privateKey } = lab.keyPair();
const replicas = new Param("replicas", 0);

const service = new Fleet("service", {
  size: replicas.value,
  build(gen) {
    const vm = new lab.Server("vm", { name: gen.name, sshKeys: [publicKey] }, { parent: gen });
    gen.verify("login", ssh.run({ host: vm.address, user: "root", privateKey }, "true"));
    return { id: vm.id, address: vm.address };
  },
});

// The program is also loaded with no members, so nothing here may count on a first one.
const first = service.members.apply((members) => members.at(0));
const data = new lab.Volume("data", { name: "data", serverId: first.apply((member) => member?.id as string) });
const host = { host: first.apply((member) => member?.address ?? ""), user: "root", privateKey };

new Workflow("seed", { args: { rows: { type: "number", default: 100 } } }, async (wf, { rows }) => {
  wf.always("scale down", () => wf.apply([replicas.to(0)]));
  await wf.apply([replicas.to(1)]);
  await wf.step("load data", ssh.run(host, sh`cd ${data.path} && seq ${rows} > rows.new && test -s rows.new`));
  await wf.step("publish data", ssh.run(host, sh`cd ${data.path} && cp rows.new rows`));
});
