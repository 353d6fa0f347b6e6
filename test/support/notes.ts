// examples/sqlite-volume under a writing client, for its test and `npm run hand-over`. It is judged by what the
// lab recorded, and not by what changeover says of itself.
import assert from "node:assert/strict";
import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { transformSync } from "esbuild";
import { request, until } from "../../lab/index.js";
import { deployment } from "./changeover.js";
import { removeLeaks } from "./leaks.js";

const example = join(import.meta.dirname, "../../examples/sqlite-volume");
const read = (file) => readFileSync(join(example, file), "utf8");

/** Deploys release "v1", and starts to write. The program is compiled once, since that costs seconds in each pass. */
export async function openNotes(cloud) {
  const app = deployment(cloud, {
    "index.js": transformSync(read("index.ts"), { loader: "ts", format: "cjs" }).code,
    "deploy-key": cloud.key.privateKey,
    "deploy-key.pub": cloud.key.publicKey,
  });
  for (const folder of ["app", "services"])
    cpSync(join(example, folder), join(app.folder, folder), { recursive: true });
  let releases = 0;
  let wanted = { release: "", broken: false };
  /**
   * Makes the program describe a release: by default a new one. A broken one passes its verify step and takes writes.
   * Then its confirm step fails or, if its number is odd, its worker cannot start.
   */
  const describe = (release = `v${++releases}`, broken = false) => {
    const isOdd = Number(release.slice(1)) % 2 === 1;
    const refusal = broken && isOdd ? "ExecStartPre=/bin/sh -c 'sleep 1; false'\n" : "";
    app.write({
      "app/web.py": read("app/web.py").replace('200, "release 1"', `${broken && !isOdd ? 500 : 200}, "${release}"`),
      "services/worker.service": read("services/worker.service").replace("ExecStart=", `${refusal}$&`),
    });
    wanted = { release, broken };
    return release;
  };
  describe();
  await app.up();
  const url = `http://${cloud.resources("FloatingIp")[0].outputs.address}/`;
  const writer = cloud.write(url, { intervalMs: 50, durationMs: 4 * 3_600_000 });
  await until("the first write", () => writer.report.acknowledged);

  /** What must hold at every instant. */
  function checkSafety() {
    assert.deepEqual(cloud.pulledVolumes, [], "a mounted volume was detached");
    assert.deepEqual(cloud.overlaps("worker"), [], "two workers ran at once");
  }

  /** What must hold after a run that has ended by itself. Returns the release that serves. */
  async function checkService() {
    checkSafety();
    const { acknowledged } = writer.report;
    await until("a further write", () => writer.report.acknowledged > acknowledged, 10_000);
    assert.deepEqual(await writer.lost(), [], "acknowledged writes were lost");
    await cloud.serving().run("systemctl is-active worker; mountpoint /mnt/notes");
    return (await request(`${url}health`)).body.trim();
  }

  /** One plain `up` must end on the program's release. */
  async function converge() {
    const { code, text, last, events } = await app.json("up", "--yes");
    assert.equal(code, 0, text);
    assert.equal(await checkService(), wanted.release);
    return { events, result: last.result, leaked: await removeLeaks(cloud, last.result.status) };
  }

  const isBroken = () => wanted.broken;
  return { app, writer, describe, wanted: () => wanted.release, isBroken, checkSafety, checkService, converge };
}
