import { expect, test } from "vitest";
import { todayKey } from "../../src/actions/ssh/connection.js";
import { waysToReach } from "../../src/actions/ssh/ways.js";
import { reveal, secretKey, unknownValue } from "../../src/core/data.js";
import { withTodaysCredentials } from "../../src/program/todays-credentials.js";
import { markParticular, withTodaysSecrets } from "../../src/steps/rotated-secrets.js";

const secret = (value) => ({ [secretKey]: value });

test("secrets are renewed by their path, and nothing else is", () => {
  const stored = {
    server: "web-1",
    headers: { token: secret("old") },
    keys: [secret("a"), secret("b")],
    gone: secret("x"),
  };
  const today = { server: "web-2", headers: { token: secret("new") }, keys: [secret("c")], added: secret("y") };
  expect(withTodaysSecrets(stored, today)).toEqual({
    ...stored,
    headers: { token: secret("new") },
    keys: [secret("c"), secret("b")],
  });
});

test.each([unknownValue, secret(unknownValue), "plain", null, undefined])("a secret stays if today has %j", (today) => {
  expect(withTodaysSecrets({ token: secret("old") }, { token: today })).toEqual({ token: secret("old") });
});

test.each([
  ["https://inventory/web-dev-2-1f9c2a?token=new", false],
  ["drain 10.0.0.2 --token new", false],
  ["https://inventory/servers/2?token=new", false],
  ["Bearer x_generatedpassword", false],
  ["drain 10.0.0.25 --token new", true],
  ["token-2", true],
])("%s may stand in for another generation's secret: %s", (text, mayStandIn) => {
  const marked = markParticular([secret(text)], ["web-dev-2-1f9c2a", "2", "10.0.0.2", "generatedpassword\n", ""]);
  expect(reveal(withTodaysSecrets([secret("other")], marked))).toEqual([mayStandIn ? text : "other"]);
  expect(reveal(withTodaysSecrets(marked, [secret("other")]))).toEqual([mayStandIn ? "other" : text]);
});

test("today's secrets come only from a step of the same name and kind, and the stored ones are the fallback", () => {
  const step = { name: "leave", kind: "acme", args: secret("old") };
  const given = (other) => withTodaysCredentials(step, { steps: [{ ...step, args: secret("new"), ...other }] });
  expect(given({})).toEqual({ args: secret("new"), fallback: secret("old") });
  for (const other of [{ name: "join" }, { kind: "other" }, { args: secret("old") }])
    expect(given(other)).toEqual({ args: secret("old") });
  expect(withTodaysCredentials(step, undefined)).toEqual({ args: secret("old") });
});

test("an SSH step is offered the logins of its namesake and the host, or else of any SSH step", () => {
  const step = (name, user) => ({
    name,
    kind: "changeover:ssh.run",
    args: { connection: secret({ host: "h", user }) },
  });
  const offered = (today) =>
    reveal(withTodaysCredentials(step("drain", "old"), today).args).connection[todayKey].map(({ user }) => user);
  const steps = [step("check", "any"), step("drain", "namesake")];
  expect(offered({ steps, host: { host: "h", user: "host" } })).toEqual(["namesake", "host"]);
  expect(offered({ steps: steps.slice(0, 1), host: { host: "h", user: "host" } })).toEqual(["host"]);
  expect(offered({ steps: steps.slice(0, 1) })).toEqual(["any"]);
  expect(offered(undefined)).toEqual([]);
});

test("every way leads to the stored machine, and another route only to one whose key is known", () => {
  const stored = { host: "old", port: 2, hostKey: "own", privateKey: "k1", passphrase: "p", jump: { host: "j1" } };
  const today = { host: unknownValue, port: 3, hostKey: "other", privateKey: "k2", jump: { host: "j2" } };
  const ways = (offered, isKnown) => waysToReach({ ...stored, [todayKey]: offered }, isKnown);
  const names = (...given) => ways(...given).map(({ jump, privateKey }) => `${jump?.host} ${privateKey}`);
  expect(names([today, today], true)).toEqual(["j2 k1", "j2 k2", "j1 k1", "j1 k2"]);
  expect(names([today], false)).toEqual(["j1 k1", "j1 k2"]);
  expect(names([{ ...stored, jump: undefined }], true)).toEqual(["j1 k1", "undefined k1"]);
  expect(names([{ privateKey: unknownValue, jump: { host: unknownValue } }, unknownValue], true)).toEqual(["j1 k1"]);
  expect(ways([today], true)[1]).toEqual({ host: "old", port: 2, hostKey: "own", privateKey: "k2", jump: today.jump });
});
