import { test as base, onTestFinished } from "vitest";
import { Cloud, type CloudOptions } from "../../lab/index.js";

export * from "../../lab/index.js";

/** Starts a cloud that stops with the running test. In `beforeAll`, use `Cloud.start()` and stop it yourself. */
export async function startCloud(options?: CloudOptions) {
  const cloud = await Cloud.start(options);
  onTestFinished(() => cloud.stop());
  return cloud;
}

/** `test`, with a `cloud` of its own for each test that asks for one. Unlike `startCloud`, it suits concurrent tests. */
export const test = base.extend<{ cloud: Cloud }>({
  // biome-ignore lint/correctness/noEmptyPattern: vitest reads a fixture's dependencies from this pattern
  async cloud({}, use) {
    const cloud = await Cloud.start();
    await use(cloud);
    await cloud.stop();
  },
});
