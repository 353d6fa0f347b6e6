import { expect, test } from "vitest";
import { ansible } from "../../src/actions";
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
  expect(message).toMatch(/ran no task/);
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
