// A PostgreSQL server behind a reserved IP, and a workflow that moves its database to a newer major version.
// Make its key first: ssh-keygen -t ed25519 -N '' -f deploy-key
import { readFileSync } from "node:fs";
import * as digitalocean from "@pulumi/digitalocean";
import * as pulumi from "@pulumi/pulumi";
import { ChangeoverError, Param, ssh, Workflow } from "changeover";
import { inspectMove } from "changeover/postgres";

type Host = { public: string; private: string };
type Outputs = { hosts: Record<number, Host> };

const config = new pulumi.Config();
const region = config.get("region") ?? "fra1";
const database = config.get("database") ?? "app";
const clients = config.require("clients");
const accept = config.getObject<string[]>("accept");
const read = (file: string) => readFileSync(file, "utf8");
const key = new digitalocean.SshKey("deploy", { publicKey: read("deploy-key.pub") });

// There is one server for each major version.
const versions = new Param("versions", [15]);
const serving = new Param("serving", 15);

const vms = versions.value.map((version) => ({
  version,
  vm: new digitalocean.Droplet(
    `db-${version}`,
    { image: "debian-12-x64", size: "s-1vcpu-1gb", region, sshKeys: [key.fingerprint] },
    { protect: version === serving.value },
  ),
}));
const live = vms.find(({ version }) => version === serving.value)?.vm;
const ip = new digitalocean.ReservedIp("ip", { region, dropletId: live?.id.apply(Number) });

export const address = ip.ipAddress;
export const hosts = Object.fromEntries(
  vms.map(({ version, vm }) => [version, { public: vm.ipv4Address, private: vm.ipv4AddressPrivate }]),
);

const login = (host: Host) => ({ host: host.public, user: "root", privateKey: read("deploy-key") });
const install = (host: Host, version: number) =>
  ssh.run(login(host), read("install.sh"), { env: { VERSION: version, CLIENTS: clients } });
/** Runs functions of move.sh on a server. */
const on = (host: Host, functions: string, env: Record<string, pulumi.Input<string>> = {}) =>
  ssh.run(login(host), `${read("move.sh")}\n${functions}`, {
    sudo: "postgres",
    cwd: "/",
    env: { PGDATABASE: database, ...env },
  });

new Workflow("install", { description: "Installs the first server" }, async (wf) => {
  const host = (await wf.outputs<Outputs>()).hosts[serving.value];
  await wf.step("install", install(host, serving.value));
  await wf.step("create the database", on(host, "create", { PASSWORD: config.requireSecret("appPassword") }));
});

new Workflow("move", { args: { to: { type: "number" } } }, async (wf, { to }) => {
  const [from, before] = [serving.value, versions.value];
  if (!Number.isInteger(to) || to <= Math.max(...before))
    throw new ChangeoverError(`${to} is not a major version above ${Math.max(...before)}.`, {
      fix: "Give a newer one.",
    });
  const old = (await wf.outputs<Outputs>()).hosts[from];
  const inspect = (name: string, fresh?: Host) =>
    wf.step(name, (context) =>
      inspectMove(context, {
        from: { connection: login(old) },
        to: fresh && { connection: login(fresh) },
        database,
        accept,
      }),
    );
  await inspect("inspect the old server");
  const LIMIT = (await wf.step("read the connection limit", on(old, "get_limit"))).stdout.trim();

  await wf.apply([versions.to([...before, to])]);
  wf.onAbort("delete the new server", () => wf.apply([versions.to(before)]));
  const fresh = (await wf.outputs<Outputs>()).hosts[to];
  const onNew = (functions: string, env = {}) => on(fresh, functions, { OLD: old.private, ...env });
  await wf.step("install", install(fresh, to));
  await inspect("inspect both servers", fresh);

  // A change to a table waits a second for its lock, so that clients never queue behind it for long.
  const patient = { retries: 30 };
  const VERIFIER = (await wf.step("make a password", onNew("make_password"))).stdout.trim();
  wf.onAbort("stop publishing", () => wf.step("unpublish", on(old, "unpublish"), patient));
  await wf.step("publish", on(old, "publish", { VERIFIER }), patient);
  await wf.step("copy the schema", onNew("copy_schema"));
  await wf.step("copy the data", onNew("subscribe; catch_up"), { timeout: "24h" });
  await wf.step("test the new database", onNew("run_test", { TEST: read("test.sql") }));
  // Planned now, so that clients do not wait for a preview.
  const move = await wf.plan([serving.to(to)]);
  await inspect("inspect again", fresh);
  await wf.step("catch up", onNew("catch_up"));

  const reopen = () => wf.step("open the old database", on(old, "set_limit", { LIMIT }));
  wf.onAbort("allow writes", reopen);
  await wf.step("stop writes", on(old, "stop_writes"), { timeout: "1m" });
  await wf.step("apply the last changes", onNew("catch_up"), { timeout: "2m" });
  await wf.step("compare", onNew("compare; refresh_views"));
  // Neither database is open, so the address can move, and move back.
  await wf.apply(move, { recheck: false }).catch(async (error) => {
    // Handlers wait until the cloud has undone a failed apply. If the cloud is down, clients must not wait with them.
    await reopen();
    throw error;
  });
  wf.onAbort("move the address back", () => wf.apply([serving.to(from)]));
  await wf.step("see that both databases are closed", onNew("still_closed"), { timeout: "1m" });
  await wf.commit();

  await wf.step("open the new database", onNew("set_limit", { LIMIT }), patient);
  await wf.step("unsubscribe", onNew("unsubscribe"), patient);
  await wf.step("unpublish", on(old, "unpublish"), patient);
});

new Workflow("retire", { description: "Deletes the servers that were moved from" }, (wf) =>
  wf.apply([versions.to([serving.value])]),
);
