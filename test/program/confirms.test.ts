import { expect, test } from "vitest";
import { mustAnswer } from "../../src/core/confirming.js";
import { driven, firstBuild } from "./driven.js";

const member = (key, name) => ({ id: `web[${key}] 2`, unit: "web", member: key, outputs: { name } });

test("a confirm step that is a function must pass for each generation that has arrived", async () => {
  const program = await driven(
    `
    const answeredBy = defineAction("answeredBy", (name) => (name === "old" ? false : name));
    const web = new Fleet("web", { size: [], build() {} });
    web.confirm("who", ({ name }) => answeredBy(pulumi.interpolate\`\${name}\`), { retries: 0 });
    new Unit("api", { build() {} }).confirm("forgetful", () => {});`,
    { builds: { api: firstBuild } },
  );
  await program.call("idle");
  const confirm = (...answering) => program.call("confirm", "web", false, answering);

  expect(await confirm(member("a", "one"), member("b", "two"))).toEqual({ results: { who: "two" }, failures: [] });
  const passed = program.reports.filter(({ status }) => status === "passed");
  expect(passed.map(({ subject }) => subject)).toEqual(["web[a] 2", "web[b] 2"]);
  expect((await confirm(member("a", "one"), member("b", "old"))).failures).toMatchObject([
    { subject: "web", step: "who" },
  ]);
  expect(
    (await program.call("confirm", "api", false, [{ id: "api 1", unit: "api", outputs: null }])).failures,
  ).toMatchObject([{ step: "forgetful", message: "Its function did not return an action." }]);
});

test.each([
  [
    "the members of the batch",
    [{ serve: 1 }, { serve: 2, switches: true }, { serve: 2, switches: true }],
    ["1 2", "2 2"],
  ],
  ["the canary, and not the member beside it", [{ serve: 1, trial: 2, switches: true }, { serve: 1 }], ["0 2"]],
  ["one that works, if members only leave", [{ serve: 9 }, { switches: true }, { serve: 1 }, { serve: 1 }], ["2 1"]],
])("a confirm step hears from %s", (_, orders, ids) => {
  const run = {
    served: ({ slot }, number) => ({ id: `${slot} ${number}` }),
    down: new Set(["0 9"]),
    isLost: () => false,
  };
  const slots = orders.map((order, slot) => ({ ...order, slot }));
  expect(mustAnswer(run, { slots }).map(({ id }) => id)).toEqual(ids);
});
