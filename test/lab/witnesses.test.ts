// The lab's own records of harm to state, each shown to see what it is there to see.
import { expect, test } from "vitest";
import { startCloud } from "../support/lab.js";

test("a detach is recorded if the volume is mounted or open, and not otherwise", async () => {
  const cloud = await startCloud();
  const server = await cloud.createServer("one");
  const volume = await cloud.create("Volume", { name: "data" });
  const detachAfter = async (script) => {
    const { id } = await cloud.create("VolumeAttachment", { volumeId: volume.id, serverId: server.id });
    await server.run(script);
    await cloud.delete(id);
    return cloud.pulledVolumes;
  };
  await server.run("mkdir /data; echo /dev/disk/by-id/scsi-0DO_Volume_data /data ext4 noauto >>/etc/fstab");
  expect(await detachAfter("mount /data; echo kept >/data/file; umount /data")).toEqual([]);
  expect((await server.exec("mount /data")).stderr).toContain("does not exist");
  expect(await detachAfter("mount /data; grep kept /data/file")).toEqual(["data from one"]);
  expect(await server.run("ls /data")).toBe("");
  expect(await detachAfter("exec >>/mnt/data/file 2>&1; sleep 60 &")).toHaveLength(2);
});

test("a second copy of a service is recorded, also while the first is only slow to stop", async () => {
  const cloud = await startCloud();
  const [one, two] = await Promise.all(["one", "two"].map((name) => cloud.createServer(name)));
  const unit = `[Service]\nExecStart=/bin/sh -c 'trap "touch /stopping" TERM; touch /up; until [ -e /end ]; do sleep 0.05; done'`;
  for (const server of [one, two]) await server.run("cat >/etc/systemd/system/worker.service", unit);
  const start = "rm -f /up /end; systemctl start worker; until [ -e /up ]; do sleep 0.02; done";
  await one.run(`${start}; touch /end; systemctl stop worker`);
  await two.run(`${start}; systemctl stop worker >/dev/null 2>&1 & until [ -e /stopping ]; do sleep 0.02; done`);
  expect(cloud.overlaps("worker")).toEqual([]);
  await one.run(start);
  expect(cloud.overlaps("worker")).toEqual(["one"]);
});
