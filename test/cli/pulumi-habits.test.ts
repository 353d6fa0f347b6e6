import { execFileSync } from "node:child_process";
import { expect, test } from "vitest";
import { withAdvice } from "../../src/cli/pulumi-habits.js";
import { allCases } from "../support/all-cases.js";
import { cli } from "../support/changeover.js";

const env = { ...process.env, PULUMI_SKIP_UPDATE_CHECK: "true" };
const pulumi = (...args) => execFileSync("pulumi", [...args, "--help"], { encoding: "utf8", env });
const changeover = (...args) => execFileSync(process.execPath, [cli, ...args, "--help"], { encoding: "utf8" });
const commandsIn = (help) => [...help.matchAll(/^ {2}([a-z][\w-]+) /gm)].map(([, name]) => name);
const flagsIn = (help) =>
  [...help.matchAll(/^ {2,6}(?:(-\w), )?(--[\w-]+)/gm)].flatMap((match) => match.slice(1).filter(Boolean));
const isBare = (kind) => (name) => !/\n {2}\S/.test(withAdvice(`error: unknown ${kind} '${name}'\n`));

test("every command of the real Pulumi CLI works, or gets advice", () => {
  const [theirs, ours] = [commandsIn(pulumi()), ["pulumi", ...commandsIn(changeover())]];
  expect(theirs).toContain("refresh");
  expect(theirs.filter((name) => !ours.includes(name)).filter(isBare("command"))).toEqual([]);
});

test.each(allCases ? ["up", "preview", "destroy"] : ["up"])(
  "every flag of `pulumi %s` works, or gets advice",
  (command) => {
    const [theirs, ours] = [flagsIn(pulumi(command)), flagsIn(changeover(command))];
    expect(theirs).toContain("--show-sames");
    expect(theirs.filter((name) => !ours.includes(name)).filter(isBare("option"))).toEqual([]);
  },
);

test("advice takes the place of a guess, also for a flag with its value", () => {
  expect(withAdvice("error: unknown option '--save-plan=a'\n(Did you mean --plan?)\n")).toMatch(
    /'\n {2}`changeover preview --out/,
  );
  expect(withAdvice("error: unknown command 'stack'\n(Did you mean status?)\n")).toMatch(/'\n {2}`pulumi stack` works/);
  expect(withAdvice("error: unknown command 'statsu'\n(Did you mean status?)\n")).toContain("Did you mean");
});
