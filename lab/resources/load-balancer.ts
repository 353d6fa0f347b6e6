import { isIPv4 } from "node:net";
import { Machine } from "../cloud/machine.js";
import { defineKind, listOf, type Resource, type World } from "./kind.js";

type Inputs = { port?: number; backends?: { address: string; port?: number; weight?: number }[] };

const nginx = "nginx -e /var/log/balancer.log -c /etc/balancer.conf";

// nginx starts its new worker before it tells the old one to stop, so the change is whole once the old one has stopped
// accepting. It then gets five seconds to finish its requests, lest the caller delete a backend under them.
const reload = `cat >/etc/balancer.conf
  ${nginx} -tq
  master=$(</run/balancer.pid)
  old=$(grep -ls "^PPid:\\s$master$" /proc/[0-9]*/status || true)
  kill -HUP "$master"
  for status in $old; do
    while grep -qsa 'worker process' "\${status%/*}/cmdline" && ! grep -qsa 'shutting down' "\${status%/*}/cmdline"; do sleep 0.02; done
    for _ in {1..250}; do [ -e "$status" ] || break; sleep 0.02; done
  done`;

// The worker is up once it has taken its name; only then can a reload tell it from its successor.
const start = `cat >/etc/balancer.conf
  mkdir -p /var/lib/nginx
  ${nginx}
  until grep -qsa '^nginx: worker' /proc/[0-9]*/cmdline; do sleep 0.02; done`;

/** It never tries a second backend and never marks one as down, so that it hides no failed request. */
function configuration({ port = 80, backends = [] }: Inputs): string {
  const servers = backends.flatMap((backend) => {
    const { address, port = 80, weight = 1 } = backend;
    if (!isIPv4(address) || !Number.isInteger(port) || !Number.isInteger(weight) || weight < 0) {
      throw new Error(`backend ${JSON.stringify(backend)} needs an IPv4 address, and a whole port and weight`);
    }
    return weight === 0 ? [] : [`server ${address}:${port} weight=${weight} max_fails=0;`];
  });
  const proxy = "proxy_pass http://backends; proxy_next_upstream off; proxy_set_header Host $http_host;";
  return `user www-data;
    pid /run/balancer.pid;
    events {}
    http {
      access_log off;
      ${servers.length > 0 ? `upstream backends { ${servers.join(" ")} }` : ""}
      server { listen ${port}; location / { ${servers.length > 0 ? proxy : "return 503;"} } }
    }`;
}

/** The IDs of the servers that BalancerTargets have registered. */
export function targetsOf(balancer: Resource | undefined): string[] {
  return listOf(balancer?.outputs.targets);
}

async function reconfigure(balancer: Resource, inputs: Inputs, targets: string[], world: World): Promise<void> {
  const registered = targets.map((id) => ({ address: String(world.get("Server", id).outputs.address) }));
  await balancer.machine?.run(
    reload,
    configuration({ ...inputs, backends: [...(inputs.backends ?? []), ...registered] }),
  );
  balancer.outputs.targets = targets;
}

export async function deregister(balancer: Resource, serverId: string, world: World): Promise<void> {
  const others = targetsOf(balancer).filter((id) => id !== serverId);
  if (others.length < targetsOf(balancer).length) await reconfigure(balancer, balancer.inputs, others, world);
}

/** Has a balancer begin or cease to send requests to an address, after a delay. A later order for that address overrides it. */
export function steer(balancer: Resource, address: string, isOn: boolean, delayMs: number, world: World): void {
  const order = { isOn };
  balancer.outputs.orders = { ...Object(balancer.outputs.orders), [address]: order };
  world.later(delayMs, async () => {
    if (Object(balancer.outputs.orders)[address] !== order || !balancer.machine?.running) return;
    const others = listOf(balancer.outputs.steered).filter((each) => each !== address);
    const steered = isOn ? [...others, address] : others;
    balancer.outputs.steered = steered;
    const backends = steered.map((each) => ({ address: each.replace(/:.*/, ""), port: Number(each.split(":")[1]) }));
    await balancer.machine.run(reload, configuration({ backends }));
  });
}

/** Like a TargetGroupAttachment: the balancer knows only servers, so deleting any copy deregisters the server. */
export const balancerTarget = defineKind<{ loadBalancerId: string; serverId: string }>({
  type: "BalancerTarget",
  inputs: {
    loadBalancerId: { type: "string", required: true, replaces: true },
    serverId: { type: "string", required: true, replaces: true },
  },
  outputs: [],
  exists: ({ inputs }, resources) => targetsOf(resources.get(inputs.loadBalancerId)).includes(inputs.serverId),
  async create({ inputs }, world): Promise<void> {
    const balancer = world.get("LoadBalancer", inputs.loadBalancerId);
    await reconfigure(balancer, balancer.inputs, [...new Set([...targetsOf(balancer), inputs.serverId])], world);
  },
  async delete({ inputs }, world): Promise<void> {
    const balancer = world.all("LoadBalancer").find(({ id }) => id === inputs.loadBalancerId);
    if (balancer) await deregister(balancer, inputs.serverId, world);
  },
});

export const loadBalancer = defineKind<Inputs>({
  type: "LoadBalancer",
  inputs: { name: { type: "string" }, port: { type: "number", replaces: true }, backends: { type: "array" } },
  outputs: ["address"],
  async create(resource, { network }): Promise<void> {
    const text = configuration(resource.inputs);
    const address = network.allocate("server");
    const spec = { hostname: "balancer", address, authorizedKeys: [], bootDelayMs: 0 };
    resource.outputs.address = address;
    resource.machine = await Machine.start(network, resource.id, spec);
    await resource.machine.run(start, text);
  },
  update: (balancer, inputs, world) => reconfigure(balancer, inputs, targetsOf(balancer), world),
  async delete({ machine, outputs }, { network }): Promise<void> {
    await machine?.destroy();
    network.release(String(outputs.address));
  },
});
