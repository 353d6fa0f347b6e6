import { expect, test } from "vitest";
import { ansible } from "../../src/actions";
import { defaultsIn } from "../../src/actions/ansible/inventory";
import { files } from "../../src/steps/files";
import { folder, processesWith, sharedServer } from "../support/action-fixtures";

const lab = sharedServer();
const play = (body, hosts = "all") =>
  `- hosts: ${hosts}\n  gather_facts: false\n  vars: { ansible_python_interpreter: /usr/bin/python3 }\n${body}`;
const playbook = (contents, options) => ansible.playbook(lab.host, files(folder(contents)), options);

test("runs a role with variables that stay text, and secrets off every command line", async () => {
  const vars = { text: "{{ 6 * 7 }} é😀\u2028", list: [1e-7, "007", null, { "a b": true }] };
  const tasks = `
- copy: { dest: /srv/vars, content: "{{ [text, list, password] | to_json }}" }
- meta: reset_connection
- name: Wait to be seen
  shell: touch /tmp/running; until [ -e /tmp/seen ]; do sleep 0.05; done`;
  const running = lab.gen.run(
    playbook(
      {
        "site.yml": `\uFEFF${play("  roles: [app]\n", "web").replaceAll("\n", "\r\n")}`,
        "roles/app/tasks/main.yml": tasks,
      },
      { vars, secretVars: { password: 'hush"{%' }, groups: ["web"], sudo: true },
    ),
  );
  await Promise.race([running, lab.server.run("until [ -e /tmp/running ]; do sleep 0.05; done")]);
  expect(processesWith('hush"')).toEqual([]);
  await lab.server.run("touch /tmp/seen");
  expect(await running).toEqual({ ok: 2, changed: 2, skipped: 0 });
  expect(JSON.parse(await lab.server.readFile("/srv/vars"))).toEqual([vars.text, vars.list, 'hush"{%']);
  expect(lab.gen.masked).toContain('hush\\"{%');
  expect(lab.gen.progress).toContain("app : Wait to be seen");
});

test("a failure names the task, whatever ansible.cfg prints", async () => {
  const tasks = `  tasks:
  - { name: Optional, fail: , ignore_errors: true }
  - { name: Download the release, fail: { msg: no such version } }`;
  const config = "[defaults]\nstdout_callback = oneline\nforce_color = 1";
  const { message } = await lab.gen.error(playbook({ "web.yml": play(tasks), "ansible.cfg": config }));
  expect(message).toBe(`The task "Download the release" failed on ${lab.host.host}: no such version`);
});

test("a play that matches no host is a failure", async () => {
  const { message } = await lab.gen.error(playbook({ "site.yml": play("  tasks: [ping: ]", "web") }));
  expect(message).toMatch(/ran no task .* No host matched the play "web"/);
});

test("remote_user, the inventory's variables and a module's own ssh work as they would by hand", async () => {
  const { server, host } = await lab.another("by-hand");
  await server.run(
    "useradd -m -p '*' deployer; cp -r ~/.ssh ~deployer; chown -R deployer ~deployer; mkdir -m 777 /seen",
  );
  const renew = "rm /etc/ssh/ssh_host_*; ssh-keygen -q -N '' -t ed25519 -f /etc/ssh/ssh_host_ed25519_key";
  // As ansible.posix.synchronize starts it.
  const rsh = "ssh -S none -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null";
  const site = [
    play(`  remote_user: deployer\n  tasks: [raw: "id -un >/seen/user"]\n`),
    play(
      `  tasks: [raw: "echo {{ title }} {{ tier }} {{ inline }} {{ groups.all | length }} >/seen/vars"]\n`,
      "servers",
    ),
    play(`  name: Databases\n  tasks: [raw: "touch /seen/database"]\n`, "db"),
    play(`  tasks:
  - raw: "${renew}; systemctl restart ssh"
  - local_action: command rsync -a --rsh "${rsh}" payload/ {{ inventory_hostname }}:/seen/\n`),
  ];
  const root = folder({
    "ansible.cfg": "\uFEFF[defaults]\r\ninventory = stage/hosts ; by hand\r\nremote_user = vagrant\r\n",
    "stage/hosts": "[web]\nother.invalid\n[db]\ndb.invalid\n[servers:children]\nweb\n[web:vars]\ninline=listed\n",
    "stage/group_vars/all.yml": "title: shop\n",
    "stage/group_vars/servers.yml": Buffer.from("\uFEFFtier: front\r\n", "utf16le"),
    "payload/.env": "synced\n",
    "site.yml": site.join(""),
  });
  await lab.gen.run(ansible.playbook(host, files(root), { groups: ["web"] }));
  expect(await server.run("cd /seen; cat user vars .env; stat -c %a .env; ls")).toBe(
    "deployer\nshop front listed 1\nsynced\n600\nuser\nvars\n",
  );
  expect(lab.gen.warnings).toEqual([
    expect.stringMatching(/remote_user = vagrant/),
    expect.stringMatching(/^No host matched the play "Databases": the server is not in db\./),
  ]);
  await expect.poll(() => processesWith("/@")).toEqual([]);
});

test("an inventory that nothing names applies if it is the only one", async () => {
  const contents = {
    "plays/site.yml": play("  tasks: [raw: 'echo {{ title }} $(hostname) >/tmp/title']"),
    "inventories/live/group_vars/all.yml": "title: live\nansible_connection: local\n",
  };
  const options = { playbook: "plays/site.yml" };
  await lab.gen.run(playbook(contents, options));
  expect(await lab.server.readFile("/tmp/title")).toBe("live server\n");
  const two = { ...contents, "inventories/stage/group_vars/all.yml": "title: stage" };
  expect((await lab.gen.error(playbook(two, options))).message).toMatch(/several inventories/);
  expect((await lab.gen.error(playbook(two, { ...options, inventory: "test" }))).message).toMatch(/no inventory test/);
  const linked = { ...contents, "plays/group_vars": { link: "../../shared" } };
  expect((await lab.gen.error(playbook(linked, options))).message).toMatch(/link plays\/group_vars would lead nowhere/);
});

test("a role or a playbook that the digest does not cover is not found", async () => {
  const root = folder({ "site.yml": play("  roles: [app]"), "roles/app/tasks/main.yml": "- ping:" });
  expect((await lab.gen.error(ansible.playbook(lab.host, files(`${root}/site.yml`)))).message).toMatch(
    /role 'app' was not found/,
  );
  expect((await lab.gen.error(ansible.playbook(lab.host, files(root), { playbook: "../a.yml" }))).message).toMatch(
    /no playbook named/,
  );
});

test("a timeout ends Ansible and its workers", async () => {
  const stop = new AbortController();
  const action = playbook({ "stuck.yml": play("  tasks: [{ local_action: command sleep 176 }]") });
  const failing = lab.gen.error(action, stop.signal);
  await expect.poll(() => processesWith("sleep 176")).toHaveLength(1);
  stop.abort();
  await failing;
  expect([...processesWith("stuck.yml"), ...processesWith("sleep 176")]).toEqual([]);
});

test.each([
  "[defaults]\rInventory\u00a0= 'stage/hosts'  \r",
  '[other]\ninventory = wrong\n[defaults]\nremote_user =\ninventory: "stage/hosts" ; note',
  Buffer.from("\uFEFF[defaults]\r\ninventory=stage/hosts\r\n", "utf16le"),
])("ansible.cfg is read as Ansible reads it: %#", (text) => {
  expect([...defaultsIn(folder({ "ansible.cfg": text }))]).toEqual([["inventory", "stage/hosts"]]);
});
