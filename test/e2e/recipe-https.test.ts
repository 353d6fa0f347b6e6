import { expect, test } from "vitest";
import { certificate } from "../../src/recipes/https";
import { allCases } from "../support/all-cases.js";
import { deployment } from "../support/changeover.js";
import { request, startCloud, until } from "../support/lab.js";
import { during, recipe, recipePage, withAcme } from "../support/recipe.js";

const name = "www.example.com";
const serialOn = (server) =>
  server.run(`openssl s_client -connect localhost:443 -servername ${name} </dev/null | openssl x509 -noout -serial`);

test.each([
  "https://a.example",
  "a.example/",
  "a.example:443",
  "*.a.example",
  "a b.example",
  "10.0.0.1",
  "",
  undefined,
])("the domain %j is refused", (domain) =>
  expect(() => certificate({ domain, address: "10.0.0.1" })).toThrow("must be one public name"),
);

test.runIf(allCases)("ten rebuilds take one certificate, and no handshake fails", { timeout: 1_800_000 }, async () => {
  const cloud = await startCloud();
  const app = recipePage(cloud, "https", {});
  await app.follow("set domain");
  const acme = await withAcme(cloud, app, name);

  // The first run says where to point the name, and asks the authority for nothing until then.
  const running = app.start("up", "--yes");
  const told = () => running.seen.text.includes(`Point ${name} at ${app.address()}`);
  await during(running.done, until("the advice", told, 600_000));
  expect(acme.counts().orders).toBe(0);
  await acme.point();
  const { code, text } = await running.done;
  expect(code, text).toBe(0);
  const serial = await serialOn(cloud.serving());
  const load = cloud.load(`https://${app.address()}/`, { tls: acme.tls, intervalMs: 150, durationMs: 1_800_000 });
  await until("the first answer", () => load.report.requests);

  const pages = ["<h1>Release 1</h1>"];
  for (let release = 2; release <= 11; release++) {
    pages.push(`<h1>Release ${release}</h1>`);
    app.write({ "site/index.html": pages.at(-1) });
    expect.soft((await app.up()).text).not.toMatch(/PRIVATE KEY|warning/i);
  }
  expect.soft(await serialOn(cloud.serving())).toBe(serial);
  expect.soft(acme.counts()).toEqual({ orders: 1, certificates: 1 });
  expect.soft(cloud.moves.filter(({ to }) => to === undefined)).toEqual([]);
  expect.soft((await app.up()).calls).toEqual([]);

  // The certificate falls due, and the eleventh server renews it as its timer would.
  await cloud.serving().run(`sed -i '1i renew_before_expiry = 20 years' /etc/letsencrypt/renewal/${name}.conf
    systemctl start certbot`);
  expect.soft(acme.counts().certificates).toBe(2);
  await expect.poll(() => serialOn(cloud.serving())).not.toBe(serial);

  const report = await load.stop();
  console.log(`${report.requests} handshakes, ${report.failures} failed`);
  expect.soft(report).toMatchObject({ errors: [], sequence: pages });
});

test.runIf(allCases)("a certificate that is wrong, or cannot be copied", { timeout: 1_800_000 }, async () => {
  const cloud = await startCloud();
  const app = recipe(cloud, "https", { domain: name });
  const acme = await withAcme(cloud, app, name);
  await Promise.all([app.up(), acme.point()]);

  // A new server whose certificate is for another name never gets the address.
  const moves = cloud.moves.length;
  await cloud.serving().run(`cd /etc/letsencrypt/live/${name}
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=other -keyout privkey.pem -out fullchain.pem`);
  app.write({ "site/index.html": "<h1>Release 2</h1>" });
  expect.soft((await app.up(1)).text).toMatch(/verify "home page" failed.*certificate/s);
  expect.soft(cloud.moves).toHaveLength(moves);

  // Nothing is copied from a server that shows another host key.
  await cloud.serving().run("rm /etc/ssh/ssh_host_*; ssh-keygen -A; systemctl restart ssh");
  expect.soft((await app.up(1)).text).toMatch(/was not copied\. The host key of 10\..*a switch would interrupt that/s);
  expect.soft(cloud.moves).toHaveLength(moves);

  // The successor of a dead server gets a certificate of its own.
  await cloud.serving().kill();
  const replaced = await app.up();
  expect.soft(acme.counts().certificates).toBe(2);
  expect.soft(replaced.text).toContain("/etc/letsencrypt was not copied");
  expect((await request(`https://${app.address()}/`, { tls: acme.tls })).body).toBe("<h1>Release 2</h1>");
});

const onAws = `
const aws = require("@pulumi/aws");
const { Unit, http, ssh } = require("changeover");
const { certificate } = require("changeover/https");
const { publicKey, privateKey } = require("@changeover/lab").keyPair();
const { release, acmeServer } = require("./release.json");

const key = new aws.ec2.KeyPair("deploy", { publicKey });
const ami = aws.ec2.getAmiOutput({ owners: ["136693071363"], filters: [{ name: "name", values: ["debian-12-amd64-*"] }] }).id;
const ip = new aws.ec2.Eip("ip", { domain: "vpc" });
const tls = certificate({ domain: "${name}", address: ip.publicIp, acmeServer });
const web = new Unit("web", {
  build(gen) {
    const args = { ami, instanceType: "t3.micro", keyName: key.keyName, associatePublicIpAddress: true };
    const vm = new aws.ec2.Instance("vm", { ...args, tags: { Name: gen.name } }, { parent: gen });
    const host = gen.host({ host: vm.publicIp, user: "admin", privateKey });
    const script = \`apt-get install -y nginx certbot
      echo 'server { listen 80 default_server; include https/*.conf; root /var/www/html; }' >/etc/nginx/sites-available/default
      echo \${release} at $ADDRESS >/var/www/html/index.html\`;
    gen.provision("site", ssh.run(host, script, { sudo: true, env: { ADDRESS: ip.publicIp } }));
    const origin = tls.install(gen, host, gen.previous?.host);
    gen.verify("home page", http.get(origin, { connectTo: vm.publicIp }), { timeout: "20s" });
    return { id: vm.id, host };
  },
});
new aws.ec2.EipAssociation("ip", { allocationId: ip.id, instanceId: web.outputs.id, allowReassociation: true });
tls.obtain(web, { host: ip.publicIp, user: "admin", privateKey });
`;

test.runIf(allCases)("on AWS, a server learns its Elastic IP and takes the certificate", async () => {
  const cloud = await startCloud();
  const [aws, acme] = [await cloud.startAws(), await cloud.startAcme()];
  const app = deployment(cloud, { "index.js": onAws }, { ...cloud.env, ...aws.env, NODE_EXTRA_CA_CERTS: acme.caFile });
  const deploy = (release) => {
    app.write({ "release.json": JSON.stringify({ release, acmeServer: acme.directory }) });
    return app.up();
  };
  const first = deploy("one");
  const address = await during(
    first,
    until("the address", () => cloud.moves[0].address, 600_000),
  );
  await acme.point(name, address);
  await first;
  const load = cloud.load(`https://${address}/`, { tls: { name, ca: acme.ca }, intervalMs: 150 });
  await deploy("two");
  expect(await load.stop()).toMatchObject({ errors: [], sequence: [`one at ${address}`, `two at ${address}`] });
  expect(acme.counts().certificates).toBe(1);
});
