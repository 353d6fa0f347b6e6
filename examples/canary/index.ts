// A new release gets a fifth of the traffic, then half. Prometheus judges its error rate each time, and then the rest roll.
import * as pulumi from "@pulumi/pulumi";
import { type Action, canary, Fleet, files, http, inPlace, prometheus, ssh, Unit } from "changeover";
import { balance } from "../web-fleet/balancer";
import { droplet, root } from "../web-fleet/droplet";

const seconds = new pulumi.Config().getNumber("watchSeconds") ?? 120;

function fewErrors({ address }: { address: string }): Action {
  const rate = (code: string) =>
    `sum(rate(http_requests_total{instance="${address}:80",code=~"${code}"}[${seconds}s]))`;
  return prometheus.query({
    url: pulumi.interpolate`http://${front.outputs.address}:9090`,
    query: `${rate("5..")} / ${rate(".+")}`,
    max: 0.02,
    window: `${seconds}s`,
  });
}

const app = new Fleet("app", {
  size: 3,
  update: canary({ stages: [20, 50], pause: `${seconds}s`, check: fewErrors, batch: 2 }),
  inputs: { code: files("./app") },
  build(gen, { code }) {
    const vm = droplet(gen);
    const host = root(vm.ipv4Address);
    gen.provision("upload", ssh.upload(host, code, "/srv/app"));
    gen.provision("start", ssh.run(host, "cp /srv/app/app.service /etc/systemd/system && systemctl enable --now app"));
    gen.verify("metrics", http.get(pulumi.interpolate`http://${vm.ipv4Address}/metrics`), { timeout: "2m" });
    return { address: vm.ipv4AddressPrivate };
  },
});

const backends = pulumi
  .all([app.members, app.weights])
  .apply(([members, weights]) => members.map(({ address }, index) => ({ address, weight: weights[index] })));

const scraping = app.members.apply((members) =>
  JSON.stringify({
    global: { scrape_interval: "1s" },
    scrape_configs: [{ job_name: "app", static_configs: [{ targets: members.map(({ address }) => `${address}:80`) }] }],
  }),
);

// One server balances and measures. Keep its port 9090 from the public with a firewall.
const front = new Unit("front", {
  update: inPlace(),
  build(gen) {
    const vm = droplet(gen);
    const host = root(vm.ipv4Address);
    balance(gen, vm.ipv4Address, backends);
    gen.provision("install prometheus", ssh.run(host, "apt-get install -y prometheus"));
    gen.provision(
      "targets",
      ssh.run(
        host,
        `printf %s "$CONFIG" >/etc/prometheus/prometheus.yml
        curl -sf --retry 60 --retry-delay 1 --retry-all-errors localhost:9090/-/ready
        systemctl reload prometheus`,
        { env: { CONFIG: scraping } },
      ),
    );
    return { address: vm.ipv4Address };
  },
});

export const url = pulumi.interpolate`http://${front.outputs.address}/`;
