import { expect, test } from "vitest";
import { ssh } from "../../src/actions";
import { configure } from "../../src/recipes/https/scripts";
import { sharedServer } from "../support/action-fixtures";

const world = sharedServer();
test("a server with no certificate is refused only while the public address serves one for its name", async () => {
  const old = await world.another("old");
  const name = "www.example.com";
  const site =
    "apt-get install -y nginx; echo 'server { listen 80 default_server; include https/*.conf; }' >/etc/nginx/sites-available/default";
  await Promise.all([
    old.server.run(
      `${site}; mkdir -p /etc/letsencrypt/live/${name}; cd /etc/letsencrypt/live/${name}; openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=${name} -keyout privkey.pem -out fullchain.pem`,
    ),
    world.server.run(site),
  ]);
  const run = (host, more = {}) =>
    ssh.run(host, configure, { env: { DOMAIN: name, ADDRESS: old.host.host, MAY_INTERRUPT: false, ...more } });
  const { gen, host } = world;
  expect((await gen.run(run(host))).stdout).toBe("");
  expect((await gen.run(run(old.host))).stdout).toBe("certified");
  await old.server.run("until ss -Hltn | grep -q :443; do sleep 0.1; done");
  expect((await gen.error(run(host))).message).toContain("a switch would interrupt that");
  expect((await gen.run(run(host, { MAY_INTERRUPT: true }))).stdout).toBe("");
  expect((await gen.run(run(host, { DOMAIN: "new.example.com" }))).stdout).toBe("");
  await old.server.kill();
  expect((await gen.run(run(host))).stdout).toBe("");
});
