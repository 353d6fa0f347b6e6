import { createHash } from "node:crypto";
import { copyFileSync, mkdirSync, mkdtempSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { onTestFinished } from "vitest";
import { run, startDaemon, stopDaemon } from "../../lab/system.js";

const oci = "application/vnd.oci.image";
const digestOf = (bytes) => `sha256:${createHash("sha256").update(bytes).digest("hex")}`;

/** A root file system, as a tar archive: BusyBox, its libraries and `files`. */
async function layer(parent: string, files: Record<string, string>) {
  const root = mkdtempSync(join(parent, "layer-"));
  const place = (path: string) => {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    return join(root, path);
  };
  for (const path of ["/bin/busybox", ...(await run("ldd", ["/bin/busybox"])).match(/\/\S+/g)])
    copyFileSync(path, place(path));
  for (const applet of ["sh", "httpd"]) symlinkSync("busybox", place(`bin/${applet}`));
  for (const [path, text] of Object.entries(files)) writeFileSync(place(path), text);
  await run("tar", ["-C", root, "-cf", `${root}.tar`, "--owner=0", "--group=0", "--mode=a+rX", "."]);
  return readFileSync(`${root}.tar`);
}

/** Starts Debian's docker-registry on a cloud's gateway, over plain HTTP. It stops with the running test. */
export async function startRegistry(cloud, moreSettings = {}) {
  const folder = mkdtempSync(join(cloud.folder, "registry-"));
  const settings = {
    version: "0.1",
    log: { accesslog: { disabled: true } },
    storage: { filesystem: { rootdirectory: folder } },
    http: { addr: `${cloud.gateway}:0` },
    ...moreSettings,
  };
  writeFileSync(join(folder, "config.yml"), JSON.stringify(settings));
  const listening = /listening on ([\d.]+:\d+)/;
  const daemon = await startDaemon(["docker-registry", "serve", join(folder, "config.yml")], listening);
  onTestFinished(() => stopDaemon(daemon));
  const host = listening.exec(daemon.output)[1];

  const send = async (method: string, url: string, body?, type = "application/octet-stream") => {
    const response = await fetch(new URL(url, `http://${host}`), { method, body, headers: { "content-type": type } });
    const text = await response.text();
    if (!response.ok) throw new Error(`${method} ${url} gave ${response.status}: ${text}`);
    return response;
  };
  const blob = async (repository: string, mediaType: string, bytes: Buffer) => {
    const upload = (await send("POST", `/v2/${repository}/blobs/uploads/`)).headers.get("location");
    await send("PUT", `${upload}&digest=${digestOf(bytes)}`, bytes);
    return { mediaType, digest: digestOf(bytes), size: bytes.length };
  };

  return {
    /** Its address and port. */
    host,
    /** The setting that gives another registry the same images. */
    storage: settings.storage,
    /** Pushes a multi-platform index of images that the repository has, as in { "linux/amd64": digest }. */
    async pushIndex(name: string, images: Record<string, string>) {
      const [repository, tag] = name.split(":");
      const manifests = Object.entries(images).map(async ([platform, digest]) => {
        const [os, architecture, variant] = platform.split("/");
        const mediaType = `${oci}.manifest.v1+json`;
        const url = `http://${host}/v2/${repository}/manifests/${digest}`;
        const size = (await (await fetch(url, { headers: { accept: mediaType } })).arrayBuffer()).byteLength;
        return { mediaType, digest, size, platform: { os, architecture, variant } };
      });
      const mediaType = `${oci}.index.v1+json`;
      const index = JSON.stringify({ schemaVersion: 2, mediaType, manifests: await Promise.all(manifests) });
      await send("PUT", `/v2/${repository}/manifests/${tag}`, index, mediaType);
      return digestOf(index);
    },
    /** Builds and pushes a BusyBox image, named as in "app:1". By default, it serves /www on port 8080. */
    async push(name: string, files: Record<string, string>, command = ["httpd", "-f", "-p", "8080", "-h", "/www"]) {
      const [repository, tag = "latest"] = name.split(":");
      const layers = [await blob(repository, `${oci}.layer.v1.tar`, await layer(cloud.folder, files))];
      const config = JSON.stringify({
        os: "linux",
        architecture: process.arch === "x64" ? "amd64" : process.arch,
        config: { Cmd: command, Env: ["PATH=/bin"] },
        rootfs: { type: "layers", diff_ids: [layers[0].digest] },
        history: [{ created_by: "tar" }],
      });
      const mediaType = `${oci}.manifest.v1+json`;
      const manifest = JSON.stringify({
        schemaVersion: 2,
        mediaType,
        config: await blob(repository, `${oci}.config.v1+json`, Buffer.from(config)),
        layers,
      });
      await send("PUT", `/v2/${repository}/manifests/${tag}`, manifest, mediaType);
      return { image: `${host}/${repository}:${tag}`, digest: digestOf(manifest) };
    },
  };
}
