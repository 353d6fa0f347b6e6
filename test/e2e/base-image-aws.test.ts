// examples/base-image-aws, on the real AWS provider. That waits 10 s for each instance that it creates or deletes.
import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { allCases } from "../support/all-cases.js";
import { deployment } from "../support/changeover.js";
import { request, startCloud } from "../support/lab.js";
import { unchecked } from "../support/unchecked.js";

const example = (file) => readFileSync(new URL(`../../examples/base-image-aws/${file}`, import.meta.url), "utf8");

test.runIf(allCases)("releases start from an AMI, and a new base takes the old one's snapshots away", async () => {
  const cloud = await startCloud();
  const aws = await cloud.startAws();
  const files = {
    ...Object.fromEntries(["Pulumi.yaml", "index.ts", "site/index.html"].map((file) => [file, example(file)])),
    "deploy-key": cloud.key.privateKey,
    "deploy-key.pub": cloud.key.publicKey,
  };
  const app = deployment(cloud, files, unchecked({ ...cloud.env, ...aws.env }));
  const page = async () => (await request(`http://${cloud.resources("FloatingIp")[0].outputs.address}/`)).body;
  const identity = async () => [cloud.serving().hostKey, await cloud.serving().readFile("/etc/machine-id")];
  const images = () => cloud.resources("Snapshot").map(({ id }) => id);
  const ebsSnapshots = async () => (await aws.ec2("DescribeSnapshots")).match(/(?<=CreateImage\(i-\w+\) for )ami-\w+/g);

  await app.up();
  const [first, [ami]] = [await identity(), images()];
  expect.soft(cloud.servers().map(({ inputs }) => inputs.image)).toEqual([ami]);
  expect.soft(await ebsSnapshots()).toContain(ami);

  app.write({ "site/index.html": "<h1>two" });
  const { text } = await app.up(0, "--refresh");
  expect.soft(text).not.toContain("install");
  expect.soft(await page()).toBe("<h1>two");
  expect.soft(images()).toEqual([ami]);
  expect.soft(new Set([...first, ...(await identity())]).size).toBe(4);
  expect.soft(await cloud.serving().readFile("/home/admin/.ssh/authorized_keys")).toBe(`${cloud.key.publicKey}\n`);

  app.write({ "index.ts": example("index.ts").replace("-y nginx", "-y nginx && touch /etc/newer") });
  await app.up();
  expect.soft(cloud.servers().map(({ inputs }) => inputs.image)).toEqual(images());
  expect.soft(await cloud.serving().run("ls /etc/newer")).toContain("newer");
  expect.soft(await ebsSnapshots()).not.toContain(ami);
  expect(await page()).toBe("<h1>two");
});
