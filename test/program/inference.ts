// Never run: types.test.ts compiles it. `is<T>()(value)` compiles only if the value's type is exactly T.
import * as digitalocean from "@pulumi/digitalocean";
import * as pulumi from "@pulumi/pulumi";
import { call, canary, defineAction, type Files, Fleet, files, http, ssh, tcp, Unit, up, Workflow } from "changeover";

type Same<A, B> = (<T>() => T extends A ? 1 : 2) extends <T>() => T extends B ? 1 : 2 ? true : false;
declare function is<Expected>(): <Actual>(
  value: Actual,
  ...mismatch: Same<Actual, Expected> extends true ? [] : [Expected]
) => void;

declare const privateKey: pulumi.Output<string>;
const [image, size, region, sshKeys] = ["debian-12-x64", "s-1vcpu-1gb", "fra1", ["1234"]];

const web = new Unit("web", {
  inputs: { server: "nginx", site: files("./site"), privateKey },
  build(gen, inputs) {
    is<string>()(inputs.server);
    is<Files>()(inputs.site);
    is<pulumi.Output<string>>()(inputs.privateKey);
    const vm = new digitalocean.Droplet("vm", { name: gen.name, image, size, region, sshKeys }, { parent: gen });
    const host = { host: vm.ipv4Address, user: "root", privateKey };
    const { stdout } = gen.provision("install", ssh.run(host, `apt-get update && apt-get install -y ${inputs.server}`));
    is<pulumi.Output<string>>()(stdout);
    gen.provision("site", ssh.upload(host, inputs.site, "/var/www/html"));
    const page = gen.verify("home page", http.get(pulumi.interpolate`http://${vm.ipv4Address}/`), { timeout: "2m" });
    is<pulumi.Output<number>>()(page.status);
    // @ts-expect-error Only checks poll.
    gen.provision("stable", ssh.run(host, "true"), { stableFor: "1m" });
    // @ts-expect-error A duration has a unit.
    gen.verify("soon", http.get("http://example.com/"), { timeout: 90 });
    return { id: vm.id.apply(Number), addresses: [vm.ipv4Address], name: gen.name };
  },
});

const ip = new digitalocean.ReservedIp("ip", { region, dropletId: web.outputs.id });
web.confirm("public address", http.get(pulumi.interpolate`http://${ip.ipAddress}/`));
is<pulumi.Output<number>>()(web.outputs.id);
web.outputs.apply(({ addresses }) => is<string[]>()(addresses));
web.candidates.apply((all) => is<string[]>()(all.map(({ name }) => name)));
// @ts-expect-error There is no such output.
web.outputs.address;

const awaited = new Unit("async", { build: async (gen) => ({ number: gen.number }) });
is<pulumi.Output<number>>()(awaited.outputs.number);

const register = defineAction("register", async (args: { name: string; ports: number[] }) => ({ id: args.name }));
is<pulumi.Output<string>>()(web.confirm("register", register({ name: ip.ipAddress, ports: [80, web.outputs.id] })).id);
// @ts-expect-error A port is a number.
register({ name: "web", ports: [ip.ipAddress] });

const measured = call({ address: ip.ipAddress, ports: [web.outputs.id], nested: { tries: 3 } }, async (args) => {
  is<string>()(args.address);
  is<number[]>()(args.ports);
  is<number>()(args.nested.tries);
  return args.address.length;
});
is<pulumi.Output<number>>()(web.confirm("measure", measured));
call(ip.ipAddress, (address) => is<string>()(address));

const reach = (member: { address: string }) => tcp.connect(member.address, 2379);
const fleet = new Fleet("etcd", {
  size: ["a", "b", "c"],
  inputs: { version: 3 },
  build(gen, { version }) {
    is<number>()(version);
    is<string>()(gen.member);
    return { address: ip.ipAddress };
  },
  // TypeScript resolves this call before it knows what build returns, so its callback must name the member's type.
  update: canary({ check: reach }),
  health(member) {
    is<string>()(member.address);
    return reach(member);
  },
  cluster: {
    bootstrap: (_, peers) => peers.map(reach),
    join: (self) => tcp.connect(self.address, 2379),
    // @ts-expect-error Members have no port.
    leave: (self) => tcp.connect(self.address, self.port),
  },
});
fleet.members.apply((members) => is<string[]>()(members.map(({ address }) => address)));

new Fleet("mismatch", {
  size: 2,
  build: () => ({ address: 1 }),
  // @ts-expect-error That type is checked against the members.
  update: canary({ check: reach }),
});

const found = { at: new Date(), tags: new Set(["a"]), sizes: new Map([["a", 1n]]), list: [1, undefined], flag: true };
type Found = { at: string; tags: string[]; sizes: [string, string][]; list: (number | null)[]; flag: boolean };
is<pulumi.Output<Found>>()(
  web.confirm(
    "find",
    call(new Date(), (since) => {
      is<string>()(since);
      return found;
    }),
  ),
);
new Workflow("typed", async (wf) => {
  is<Found>()(await wf.step("function", () => found));
  is<string | undefined>()(await wf.step("maybe", async () => [new URL("http://a")].at(0)));
  is<string | null>()(
    await wf.step(
      "action",
      call(null, () => ["a"].at(0)),
    ),
  );
  is<string>()((await wf.step("built in", ssh.run({ host: "a" }, "true"))).stdout);
  is<string>()(await wf.check("output", () => ip.ipAddress));
});

void up({ onEvent: (event) => event.type === "plan" && is<boolean>()(event.plan.hasChanges) });
