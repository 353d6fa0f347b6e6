// Compares ssh.upload with `tar | ssh`. Run it as: scripts/in-lab tsx bench/upload.ts
import { execFile } from "node:child_process";
import { randomBytes } from "node:crypto";
import { appendFileSync, mkdirSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";

const run = promisify(execFile);
const destination = "/srv/upload";

const cases = {
  "10,000 files of 2 kB": {
    pairs: 15,
    make(root) {
      for (let index = 0; index < 10_000; index++) {
        const folder = join(root, `folder-${index % 100}`);
        mkdirSync(folder, { recursive: true });
        writeFileSync(join(folder, `file-${index}.html`), randomBytes(2000));
      }
    },
  },
  "one file of 1 GB": {
    pairs: 5,
    make(root) {
      for (let index = 0; index < 100; index++) appendFileSync(join(root, "big"), randomBytes(10e6));
    },
  },
};

async function seconds(work) {
  const began = performance.now();
  await work();
  return (performance.now() - began) / 1000;
}

/** One upload, login and logout included, in a new process as in a real pass. */
async function upload(root, host) {
  const { ssh } = require("../src/actions");
  const { files } = require("../src/steps/files");
  const gen = require("../test/support/action-context").generation();
  const began = performance.now();
  const source = files(root);
  const hashing = (performance.now() - began) / 1000;
  const time = await seconds(() => gen.run(ssh.upload(host, source, destination)).then(gen.endPass));
  console.log(JSON.stringify({ time, hashing, megabytes: (process.resourceUsage().maxRSS * 1024) / 1e6 }));
}

async function compare() {
  const cloud = await require("../lab").Cloud.start();
  const server = await cloud.createServer("target");
  const host = JSON.stringify({ host: server.address, user: "root", privateKey: cloud.key.privateKey });
  const ssh = `ssh -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -i "$1" root@${server.address}`;
  const pipeline = `tar -C "$0" -c . | ${ssh} tar -C ${destination} -x`;
  const checksum = "find . -type f | LC_ALL=C sort | xargs cat | cksum";
  const median = (values) => values.toSorted((a, b) => a - b)[values.length >> 1].toFixed(2);
  for (const [name, { pairs, make }] of Object.entries(cases)) {
    const root = mkdtempSync(join(tmpdir(), "upload-bench-"));
    try {
      make(root);
      await run("sync", ["-f", root]);
      // A file written in the last two seconds is hashed again as it is sent.
      await sleep(2100);
      const [ours, plain] = [[], []];
      const contenders = [
        async () => plain.push(await seconds(() => run("sh", ["-c", pipeline, root, cloud.key.privateKeyPath]))),
        async () => {
          const env = { ...process.env, UPLOAD_HOST: host };
          ours.push(JSON.parse((await run("node", ["--require", "tsx/cjs", __filename, root], { env })).stdout));
        },
      ];
      const expected = (await run("sh", ["-c", checksum], { cwd: root })).stdout;
      for (let pair = 0; pair < pairs; pair++) {
        for (const contender of contenders.reverse()) {
          await server.run(`rm -rf ${destination}; mkdir ${destination}`);
          await contender();
          if ((await server.run(`cd ${destination}; ${checksum}`)) !== expected) throw new Error("The copy differs.");
        }
      }
      const ratios = ours.map(({ time }, pair) => time / plain[pair]);
      console.log(name, {
        "tar | ssh, s": median(plain),
        "ssh.upload, s": median(ours.map(({ time }) => time)),
        ratio: `${median(ratios)} (${Math.min(...ratios).toFixed(2)} to ${Math.max(...ratios).toFixed(2)})`,
        "files(), s": median(ours.map(({ hashing }) => hashing)),
        "peak MB": Math.round(Math.max(...ours.map(({ megabytes }) => megabytes))),
      });
    } finally {
      rmSync(root, { recursive: true });
    }
  }
  await cloud.stop();
}

if (process.argv[2]) upload(process.argv[2], JSON.parse(process.env.UPLOAD_HOST));
else compare();
