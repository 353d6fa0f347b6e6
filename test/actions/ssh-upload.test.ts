import { randomBytes } from "node:crypto";
import { chmodSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { http, ssh } from "../../src/actions";
import { plannedBytes } from "../../src/actions/planned-file";
import { entriesOf, files } from "../../src/steps/files";
import { generation } from "../support/action-context";
import { folder, sharedServer } from "../support/action-fixtures";

const lab = sharedServer();
const upload = (contents, path, options) => ssh.upload(lab.host, files(folder(contents)), path, options);
const listing = async (path) =>
  (await lab.server.run(`cd "$(cat)"; find . -mindepth 1 -printf '%P|%m|%u|%l\\0'`, path))
    .split("\0")
    .filter(Boolean)
    .sort();

test("a folder arrives exactly, whatever its names", async () => {
  const long = `${"d".repeat(99)}/${"é".repeat(100)}`;
  const big = randomBytes(2_500_001);
  const contents = {
    "-rf": "",
    'it\'s "a" $b\\\n*': "odd",
    "cafe\u0301": "decomposed",
    "empty/": "",
    ".run": { executable: "x" },
    [long]: big,
    link: { link: long },
    outside: { link: "/etc" },
    ".git/HEAD": "",
  };
  const expected = [
    "-rf|644|root|",
    'it\'s "a" $b\\\n*|644|root|',
    "caf\u00e9|644|root|",
    "empty|755|root|",
    ".run|755|root|",
    `${"d".repeat(99)}|755|root|`,
    `${long}|644|root|`,
    `link|777|root|${long}`,
    "outside|777|root|/etc",
  ].sort();
  // The second time, it goes over what is there.
  for (let time = 0; time < 2; time++) {
    expect(await lab.gen.run(upload(contents, "/srv/a b/it's/"))).toEqual({ files: 7, bytes: 2_500_015 });
    expect(await listing("/srv/a b/it's")).toEqual(expected);
    expect(await lab.server.run("base64 -w0 /srv/a*/*/link")).toBe(big.toString("base64"));
  }
});

test("nginx can serve a site that was built under a strict umask", async () => {
  await lab.gen.run(ssh.run(lab.host, "apt-get install -y nginx"));
  await lab.gen.run(upload({ "docs/index.html": { text: "hello", mode: 0o600 } }, "/var/www/html"));
  expect(await lab.gen.run(http.get(`http://${lab.host.host}/docs/`))).toEqual({ status: 200, body: "hello" });
});

test("what is there stays, with its folders' modes, unless delete is asked for", async () => {
  await lab.server.run("mkdir -p /srv/app/sub; cd /srv/app; chmod 750 sub; touch sub/old sub/both .old was-file");
  const contents = { "sub/both": "new", "was-file/x": "" };
  await lab.gen.run(upload(contents, "/srv/app", { owner: "www-data" }));
  expect(await listing("/srv/app")).toEqual([
    ".old|644|root|",
    "sub/both|644|www-data|",
    "sub/old|644|root|",
    "sub|750|root|",
    "was-file/x|644|www-data|",
    "was-file|755|www-data|",
  ]);
  expect((await lab.gen.error(upload({ sub: "a file" }, "/srv/app"))).message).toMatch(/directory/);
  await lab.gen.run(upload({ sub: "a file" }, "/srv/app", { delete: true }));
  expect(await listing("/srv/app")).toEqual(["sub|644|root|"]);
});

test("a file that is replaced keeps its owner and mode", async () => {
  await lab.server.run(`mkdir /srv/modes; cd /srv/modes; touch .env
    for name in conf tool single; do install -m 640 -o nobody -g www-data /dev/null $name; done`);
  await lab.gen.run(upload({ conf: "", tool: { executable: "x" }, ".env": "" }, "/srv/modes"));
  await lab.gen.run(ssh.upload(lab.host, files(join(folder({ single: "" }), "single")), "/srv/modes/"));
  expect(await lab.server.run("cd /srv/modes; stat -c '%a %U:%G' conf tool single .env")).toBe(
    "640 nobody:www-data\n750 nobody:www-data\n640 nobody:www-data\n600 root:root\n",
  );
});

test("private files stay private, and are not given to a web server", async () => {
  const key = "-----BEGIN PRIVATE KEY-----\nAAAA\n-----END PRIVATE KEY-----\n";
  const root = folder({
    "index.html": "",
    ".env": "",
    ".env.example": "",
    "tls.pem": key,
    "ca.pem": key.replaceAll("PRIVATE KEY", "CERTIFICATE"),
    notes: { text: "", mode: 0o600 },
    shared: { text: "", mode: 0o640 },
    "closed/inner": "",
  });
  chmodSync(join(root, "closed"), 0o700);
  await lab.gen.run(ssh.upload(lab.host, files(root), "/srv/private"));
  await lab.gen.run(ssh.upload(lab.host, files(join(root, "notes")), "/srv/private/single"));
  expect((await listing("/srv/private")).map((line) => line.replace("|root|", ""))).toEqual([
    ...[".env.example|644", ".env|600", "ca.pem|644", "closed/inner|600", "closed|700", "index.html|644"],
    ...["notes|600", "shared|640", "single|600", "tls.pem|600"],
  ]);
  const served = await lab.gen.error(ssh.upload(lab.host, files(root), "/srv/served", { owner: "www-data" }));
  expect(served.message).toMatch(/^\.env is private, and www-data would serve it/);
  await lab.gen.run(upload({ ".env": "", "public/index.php": "" }, "/srv/served", { owner: "www-data" }));
  expect(await listing("/srv/served")).toContain(".env|600|www-data|");
});

test("a second upload removes what the first put there and the folder has lost, and nothing else", async () => {
  const names = async () => (await listing("/srv/twice")).map((line) => line.split("|")[0]);
  const lost = [
    "draft.html",
    "old/deep/page",
    "mixed/ours",
    "theirs/ours",
    "edited",
    "now-ignored",
    "turns/a",
    "odd\n*",
  ];
  const root = folder(Object.fromEntries([...lost, "stays"].map((name) => [name, "text"])));
  await lab.server.run("mkdir -p /srv/twice/theirs");
  await lab.gen.run(ssh.upload(lab.host, files(root), "/srv/twice"));
  // Another step shares the destination.
  const other = generation();
  await other.run(upload({ asset: "" }, "/srv/twice")).finally(() => other.endPass());
  await lab.server.run("cd /srv/twice; touch mixed/data; echo more >>edited");
  for (const name of lost) rmSync(join(root, name.split("/")[0]), { recursive: true });
  writeFileSync(join(root, "turns"), "into a file");
  await lab.gen.run(ssh.upload(lab.host, files(root, { ignore: ["now-*"] }), "/srv/twice/"));
  const left = ["asset", "edited", "mixed/data", "mixed", "now-ignored"];
  expect(await names()).toEqual([...left, "stays", "theirs", "turns"]);
  expect(lab.gen.log).toContain("Kept edited");
  // The same step, from a folder of another name.
  await lab.gen.run(upload({ turns: "" }, "/srv/twice"));
  expect(await names()).toEqual([...left, "theirs", "turns"]);
});

test("delete spares what ignore names", async () => {
  await lab.server.run(`mkdir -p /srv/spared; cd /srv/spared; mkdir -p uploads/2026 old/logs gone .git; ln -s /tmp cache
    touch uploads/2026/photo .env old/logs/a.log old/page gone/page "$(printf 'caf\\351')"`);
  const site = files(folder({ "index.html": "", ".env": "local" }), {
    ignore: ["uploads/", "cache/", ".env", "*.log"],
  });
  await lab.gen.run(ssh.upload(lab.host, site, "/srv/spared", { delete: true }));
  expect(await lab.server.run("cd /srv/spared; find . ! -type d -o -empty | sort; cat .env")).toBe(
    "./.env\n./.git\n./cache\n./index.html\n./old/logs/a.log\n./uploads/2026/photo\n",
  );
});

test("a link that would lead nowhere is refused before anything is written", async () => {
  await lab.server.run("mkdir -p /srv/linked/shared");
  for (const link of ["../../packages/pricing", "../missing", "/home/me/project", "pricing", "../up/../missing"]) {
    const contents = { "modules/pricing": { link }, up: { link: "modules" } };
    const { message } = await lab.gen.error(upload(contents, "/srv/linked/app"));
    expect(message).toMatch(/The link modules\/pricing would lead nowhere/);
  }
  expect(await listing("/srv/linked")).toEqual(["shared|755|root|"]);
  const good = { "a/b": "", data: { link: "../shared" }, dir: { link: "a" }, through: { link: "dir/b" } };
  await lab.gen.run(upload({ ...good, whole: { link: "/srv/linked/app/a/b" } }, "/srv/linked/app"));
  expect(await lab.server.run("find /srv/linked -xtype l")).toBe("");
});

test("delete refuses a home, though a link hides it", async () => {
  await lab.server.run("mkdir -p /home/ann; touch /home/ann/notes; ln -s /home/ann /srv/current");
  const { message } = await lab.gen.error(upload({ a: "" }, "/srv/current", { delete: true }));
  expect(message).toMatch(/\/home\/ann is a home or a system folder/);
  expect(await listing("/home/ann")).toEqual(["notes|644|root|"]);
});

test("a single file goes to its path, or into a folder that ends in a slash", async () => {
  const file = files(join(folder({ "-tool": { executable: "x" } }), "-tool"));
  await lab.gen.run(ssh.upload(lab.host, file, "~/bin/renamed"));
  await lab.gen.run(ssh.upload(lab.host, file, "bin/"));
  expect(await listing("/root/bin")).toEqual(["-tool|755|root|", "renamed|755|root|"]);
  expect((await lab.gen.error(ssh.upload(lab.host, file, "/root/bin"))).message).toMatch(/is a folder/);
});

test("BusyBox is enough on the server, and sudo may name a user who cannot enter the login's home", async () => {
  const { server, host } = await lab.another("small");
  await server.run(`for name in sh tar find mv mktemp chown chmod wc stat xargs sed cat; do ln -s "$(command -v busybox)" /usr/local/bin/$name; done
    chmod 700 /root; install -d -o nobody /srv/site`);
  const name = `sub/${"n".repeat(200)}`;
  const site = files(folder({ [name]: "hello", run: { executable: "x" } }));
  for (const options of [{}, {}, { delete: true }]) {
    await lab.gen.run(ssh.upload(host, site, "/srv/site", { sudo: "nobody", ...options }));
  }
  await lab.gen.run(ssh.write(host, "/srv/site/text", "é"));
  const { stdout } = await lab.gen.run(
    ssh.run(host, "#!/usr/bin/env sh\ncd /srv/site; stat -c '%a %U %s' run sub/* text"),
  );
  expect(stdout).toBe("755 nobody 1\n644 nobody 5\n644 root 2");
});

test("a full disk is named, and leaves what was there", async () => {
  await lab.server.run("mkdir /srv/small; mount -t tmpfs -o size=1m small /srv/small; echo old > /srv/small/a");
  for (const action of [
    upload({ a: "new", b: Buffer.alloc(5e6) }, "/srv/small"),
    ssh.write(lab.host, "/srv/small/a", "x".repeat(2e6)),
  ]) {
    expect((await lab.gen.error(action)).message).toMatch(/^The disk on .* is full/);
    expect(await lab.server.run("cd /srv/small; ls -A; cat a")).toBe("a\nold\n");
  }
});

test("a source that changed after the plan is not shipped", async () => {
  const root = folder({ a: "planned" });
  const action = ssh.upload(lab.host, files(root), "/srv/stale/site");
  // The upload logs in after it has compared the digest.
  const racing = lab.gen.run(action).catch((error) => error);
  lab.gen.masked.add = () => writeFileSync(join(root, "a"), "changed");
  expect((await racing).message).toMatch(/\/a has changed since this step was planned/);
  expect((await lab.gen.error(action)).message).toBe(
    `${root} has changed since this step was planned, so it was not used.`,
  );
  await expect.poll(() => lab.server.run("find /srv -path '/srv/stale/*'")).toBe("");
});

test("a change is also seen in a file that is not hashed again", async () => {
  const path = join(folder({ a: "planned" }), "a");
  await expect.poll(() => Date.now() - statSync(path).ctimeMs).toBeGreaterThan(2000);
  const entries = entriesOf(files(path));
  expect(entries[0].stamp).toBeDefined();
  writeFileSync(path, readFileSync(path).reverse());
  expect(() => [...plannedBytes(entries[0])]).toThrow(/has changed/);
});

test("a slow upload shows its progress", async () => {
  await lab.server.run(
    `printf '#!/bin/sh\\nsleep 0.5; exec /usr/bin/tar "$@"' > /usr/local/bin/tar; chmod +x /usr/local/bin/tar`,
  );
  await lab.gen.run(upload({ big: Buffer.alloc(20e6) }, "/srv/big"));
  await lab.server.run("rm /usr/local/bin/tar");
  expect(lab.gen.progress).toContainEqual(expect.stringMatching(/^\d+ of 20 MB$/));
});
