import type * as pulumi from "@pulumi/pulumi";
import { type Generation, ssh } from "changeover";
import { root } from "./droplet";

export interface Backend {
  address: string;
  weight?: number;
}

// A reload returns at once. The old workers end when their last request does, and only then may a backend go.
const reload = `
  workers=$(pgrep -f '^nginx: worker')
  nginx -t
  systemctl reload nginx
  for pid in $workers; do while [ -e "/proc/$pid" ]; do sleep 0.1; done; done`;

function site(backends: Backend[]): string {
  const servers = backends.map(({ address, weight = 1 }) => `server ${address} weight=${weight} max_fails=0;`);
  return `upstream web { ${servers.join(" ")} }
server {
  listen 80 default_server;
  location / { proxy_pass http://web; proxy_next_upstream off; }
}
`;
}

/** Makes a server an nginx balancer. In a unit that is updated in place, the last step runs when the backends change. */
export function balance(gen: Generation, address: pulumi.Input<string>, backends: pulumi.Output<Backend[]>): void {
  const host = root(address);
  gen.provision("install nginx", ssh.run(host, "apt-get update && apt-get install -y nginx"));
  gen.provision(
    "backends",
    ssh.run(host, `printf %s "$SITE" >/etc/nginx/sites-available/default ${reload}`, {
      env: { SITE: backends.apply(site) },
    }),
    { timeout: "5m" },
  );
}
