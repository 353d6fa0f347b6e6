import { expect, test } from "vitest";
import { refuseWider } from "../../src/run/review/plan-file.js";

test("a run that plans again may finish what a saved plan shows, and no more", () => {
  const plan = (web, db, ...names) => ({
    units: [
      { unit: "web", action: web },
      { unit: "db", action: db },
    ],
    resources: names.map((name) => ({ urn: `urn:pulumi:dev::app::lab:index:Thing::${name}` })),
  });
  const reviewed = plan("replace", "same", "ip");
  expect(() => refuseWider(reviewed, plan("resume", "same", "ip"))).not.toThrow();
  expect(() => refuseWider(reviewed, plan("same", "replace"))).toThrow("found that db must change too");
  expect(() => refuseWider(reviewed, plan("same", "same", "dns"))).toThrow('Thing "dns" must change too');
});
