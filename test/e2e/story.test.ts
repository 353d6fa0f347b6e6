import { expect, test } from "vitest";
import { launch } from "../support/changeover.js";

// The demo checks each of its claims against the cloud's record, and fails if one is false: see lab/demo/story.ts.
test("the demo plays its story with no failed request", { timeout: 900_000 }, async () => {
  // Other tests change the lab's network, so the demo gets a machine of its own, in which it starts its own lab.
  const { LAB_REPOSITORY: repository, ...env } = process.env;
  const { code, text } = await launch("unshare", ["--net", "node", "build/lab/demo/index.js"], repository, env).done;

  expect(code, text).toBe(0);
  expect(text).toMatch(/\n[1-9]\d+ requests, 0 failures\n$/);
  expect(text).toContain("web 1 → 2: inputs.server changed");
  expect(text).toContain("web 2 → 5: site/index.html changed");
  const failure = text.slice(text.indexOf('web 3: provision "install" failed'), text.indexOf("Failed after"));
  expect(failure).toMatch(
    /Unable to locate package apache3.*not looked at in this run\n +web 2 +live.*costing money\n +web 3 +tainted.*changeover up --stack dev/s,
  );
  expect(text).toContain('web 4: verify "home page" failed');
  expect(text).toContain("Stack dev has no changes.");
});
