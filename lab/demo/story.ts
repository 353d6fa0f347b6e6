// The demo's story, inside the lab. Each claim that it prints has just been checked against the cloud's own record.
import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { killTree } from "../client/processes.js";
import { Cloud, type LoadReport, request } from "../index.js";
import { heading, Stage, say } from "./stage.js";

const up = "changeover up --stack dev --yes";
const move = "update FloatingIp ip";

async function play(cloud: Cloud): Promise<LoadReport> {
  const stage = new Stage(cloud);
  const url = (): string => `http://${cloud.resources("FloatingIp")[0]?.outputs.address}/`;
  const saw = (calls: string[], expected: string[]): void => {
    assert.deepEqual(calls, expected);
    say(`The cloud saw: ${calls.join(", ") || "no call"}.`);
  };
  const serves = async (server: string, text: string): Promise<void> => {
    const answer = await request(url());
    assert.match(answer.server, new RegExp(`^${server}`));
    assert.match(answer.body, new RegExp(text));
    say(`${url()} answers "${text}", from ${server}.`);
  };

  heading("1. The first deployment: a site on nginx, behind a reserved IP");
  saw(await stage.type(up), ["create SshKey deploy", "create Server web 1", "create FloatingIp ip"]);
  await serves("nginx", "Hello from changeover");
  const client = cloud.load(url(), { intervalMs: 50, durationMs: 3_600_000 });
  say("From here on, a client requests that address up to 20 times a second.");

  heading("2. From nginx to Apache: the address moves once the new server works");
  await stage.type("pulumi config set server apache2");
  saw(await stage.type(up), ["create Server web 2", move, "delete Server web 1"]);
  await serves("Apache", "Hello from changeover");

  heading("3. Two bad releases: a package that does not exist, then an empty home page");
  await stage.type("pulumi config set server apache3");
  saw(await stage.type(up, 1), ["create Server web 3"]);
  await stage.type("pulumi config set server apache2");
  stage.writePage("");
  saw(await stage.type(up, 1), ["delete Server web 3", "create Server web 4"]);
  await serves("Apache", "Hello from changeover");

  heading("4. The fixed release replaces the tainted server");
  stage.writePage("<h1>Second edition</h1>");
  saw(await stage.type(up), ["delete Server web 4", "create Server web 5", move, "delete Server web 2"]);
  await serves("Apache", "Second edition");

  heading("5. kill -9 at the worst moment: the cloud has moved the address, and Pulumi has not heard of it");
  stage.writePage("<h1>Third edition</h1>");
  const moved = cloud.faults.pause({ op: "update", type: "FloatingIp" }, { when: "after" });
  const doomed = stage.start(up);
  assert(await Promise.race([moved.reached.then(() => true), doomed.exit.then(() => false)]), "up should get that far");
  killTree(doomed.pid);
  await Promise.all([doomed.exit, moved.abandoned]);
  say("Killed: changeover, Pulumi, the provider and the program. No repair is needed, only the same command.");
  saw(await stage.type(up), ["delete Server web 5"]);
  await serves("Apache", "Third edition");

  heading("6. Nothing to do, and then nothing left");
  saw(await stage.type(up), []);
  const report = await client.stop();
  assert.equal(report.sequence.length, 3, `the client should see three editions in turn: ${report.sequence}`);
  say("The client stops here, because the site is about to go.");
  saw(await stage.type("changeover destroy --stack dev --yes"), [
    "delete FloatingIp ip",
    "delete Server web 6",
    "delete SshKey deploy",
  ]);
  assert.deepEqual(cloud.resources(), []);
  return report;
}

async function main(reportFile: string): Promise<void> {
  const cloud = await Cloud.start();
  try {
    writeFileSync(reportFile, JSON.stringify(await play(cloud)));
  } finally {
    await cloud.stop();
  }
}

void main(String(process.argv[2]));
