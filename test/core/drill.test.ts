import { describe, expect, test } from "vitest";
import { unknownValue } from "../../src/core/data.js";
import { claimsOf } from "../../src/core/drill/claims.js";
import { Isolation } from "../../src/core/drill/isolation.js";
import { trafficIn } from "../../src/core/drill/traffic.js";
import { urlFrom, urlPattern } from "../../src/core/drill/url.js";

const stack = "drill-abc123";
const unknown = "04da6b54-80e4-46f7-96ec-b56ff0331ba9";
const secret = (value) => ({ "4dabf18193072939515e22adb298388d": "1b47061264138c4ac30d75fd1eb44270", value });
const urnOf = (type, name = "it") => `urn:pulumi:x::app::${type}::${name}`;
const seal = urnOf("changeover:web:Generation1$changeover:index:Verified");
const theirs = (type, id, inputs, outputs = {}) => ({
  urn: urnOf(type, "theirs"),
  type,
  custom: true,
  id,
  inputs,
  outputs,
});

const claims = claimsOf([
  {
    name: "prod",
    resources: [
      theirs("do:index:Droplet", "5551", { name: "web" }, { ipv4Address: "203.0.113.5" }),
      theirs("do:index:Vpc", "vpc-77", {}),
      theirs("do:index:Database", "db-1", {}, { host: "db.prod.test" }),
      theirs("do:index:Node", "n-1", { label: "a", balancerId: "9" }),
      theirs("random:index:RandomPassword", "none", {}),
      { ...theirs("do:index:Image", "img-1", {}), external: true },
    ],
  },
]);

function isolation(allowed = []) {
  const made = new Isolation(stack, claims, allowed);
  made.add({
    id: "8881",
    inputs: { name: "mine", vpcId: "vpc-given" },
    outputs: { ip: "203.0.113.50", vpcId: "vpc-given" },
  });
  made.addGeneration("a-long-unit-drill-1-0a1b2c");
  return made;
}

const judge = (type, inputs, more = {}, allowed = []) =>
  isolation(allowed).objectionTo({ urn: urnOf(type), kind: "custom", inputs, needs: [], ...more })?.message;

describe("a drill's resource", () => {
  test.each([
    ["do:index:Droplet", {}, { imports: true }, "is imported"],
    ["pulumi:pulumi:StackReference", {}, { kind: "read" }, "what another stack owns"],
    ["aws:ec2:EipAssociation", { allocationId: "eipalloc-1", instanceId: "8881" }, {}, "as its allocationId"],
    ["do:index:ReservedIpAssignment", { ipAddress: secret("198.51.100.1") }, {}, "as its ipAddress"],
    ["hcloud:index:FloatingIpAssignment", { floatingIpId: 42, serverId: 8881 }, {}, "as its floatingIpId"],
    ["do:index:Droplet", { volumeIds: ["8881", "vol-1"] }, {}, "as its volumeIds"],
    ["aws:lb:Listener", { defaultActions: [{ targetGroupArn: "arn:x" }] }, {}, "as its targetGroupArn"],
    ["aws:ec2:SecurityGroupRule", { securityGroupId: "sg-1" }, {}, "as its securityGroupId"],
    ["do:index:Droplet", { vpcUuid: "vpc-77" }, {}, 'names do:index:Vpc "theirs" of stack prod'],
    ["do:index:Droplet", { userData: "psql postgres://db.prod.test/app" }, {}, "names do:index:Database"],
    ["do:index:Firewall", { dropletIds: [5551] }, {}, "names do:index:Droplet"],
    ["pulumi:providers:postgresql", { host: "db.prod.test" }, {}, "names do:index:Database"],
    ["do:index:Droplet", { name: "web" }, {}, "has the same name as"],
    ["do:index:Tag", { name: "any" }, {}, "has a fixed name"],
    ["do:index:LoadBalancer", { dropletTag: "mine" }, {}, "picks servers by a fixed dropletTag"],
    ["do:index:DnsRecord", { domain: "a.test", name: "www", value: unknown }, {}, "has a DNS name without"],
    ["do:index:DnsRecord", { domain: "a.test", name: "mine" }, {}, "has a DNS name without"],
    ["linode:index:DomainRecord", { domainId: 7, target: "203.0.113.50" }, {}, "has a DNS name without"],
    ["command:remote:Command", { connection: { host: "lb.test" } }, {}, "logs in to a host"],
    ["command:local:Command", {}, { needs: [seal] }, "may move traffic"],
  ])("is refused: %s with %j", (type, inputs, more, reason) => {
    expect(judge(type, inputs, more)).toContain(reason);
  });

  test.each([
    ["do:index:ReservedIpAssignment", { ipAddress: "203.0.113.50", dropletId: 8881 }],
    ["aws:ec2:EipAssociation", { allocationId: unknown, instanceId: unknown }],
    [
      "aws:ec2:Instance",
      { subnetId: "s-1", vpcSecurityGroupIds: ["sg-1"], imageId: "img-1", tags: { OwnerTeamId: "7" } },
    ],
    ["do:index:Droplet", { name: "fixed, and nobody's", userData: "ping 203.0.113.51; none" }],
    ["do:index:Node", { label: "a", balancerId: 8881, stickiness: "none" }],
    ["do:index:Tag", { name: "a-long-unit-drill-1-0a1b2c" }],
    ["do:index:DnsRecord", { domain: "a.test", name: stack, value: "203.0.113.50" }],
    ["aws:route53:Record", { zoneId: "8881", name: "www" }],
    ["command:local:Command", { create: "make" }],
  ])("passes: %s with %j", (type, inputs) => {
    expect(judge(type, inputs)).toBeUndefined();
  });

  test("may be allowed by its name, but never an import or another's DNS name", () => {
    expect(judge("do:index:Droplet", { vpcUuid: "vpc-77" }, {}, ["it"])).toBeUndefined();
    expect(judge("do:index:Droplet", { vpcUuid: "vpc-77" }, {}, ["other"])).toBeDefined();
    expect(judge("do:index:Droplet", {}, { imports: true }, ["it"])).toBeDefined();
    expect(judge("do:index:DnsRecord", { domain: "a.test", name: "www" }, {}, ["it"])).toBeDefined();
  });
});

test.each([
  ["provision", "changeover:ssh.run", { connection: { host: "203.0.113.50", jump: { host: "gate.test" } } }, undefined],
  ["provision", "changeover:ssh.run", { connection: { host: unknownValue } }, undefined],
  ["activate", "changeover:ssh.run", { connection: { host: "lb.test" } }, "logs in to a host"],
  ["verify", "changeover:ansible.playbook", { hosts: { web: [{ host: "lb.test" }] } }, "logs in to a host"],
  [
    "provision",
    "changeover:ssh.run",
    { connection: { host: "203.0.113.50" }, script: "migrate db.prod.test" },
    "names",
  ],
  ["provision", "changeover:local.run", { script: "npm run build" }, undefined],
  ["activate", "changeover:local.run", { script: "move-address" }, "may move traffic"],
  ["retire", "my.action", {}, "may move traffic"],
  ["verify", "changeover:function:1", {}, undefined],
  ["verify", "changeover:prometheus.query", { url: "http://203.0.113.5:9090" }, undefined],
])("a drill's %s step %s with %j: %s", (phase, kind, args, reason) => {
  const deed = { subject: "web[a] 1", phase, step: "it", kind, args };
  const expected = reason && expect.stringContaining(`The ${phase} step "it" of web ${reason}`);
  expect(isolation().objectionToDeed(deed)?.message).toEqual(expected);
  expect(isolation(["it"]).objectionToDeed(deed)).toBeUndefined();
});

test("a gap runs from the first failed request to the next that is answered, in the order of sending", () => {
  const samples = [
    { sent: 0, ended: 5 },
    { sent: 150, ended: 151, error: "refused" },
    { sent: 200, ended: 1200 },
    { sent: 50, ended: 10_050, error: "late" },
    { sent: 250, ended: 251, error: "refused" },
    { sent: 300, ended: 305 },
  ];
  expect(trafficIn(samples)).toEqual({
    requests: 6,
    failed: 3,
    longestGap: 150,
    slowest: 1000,
    errors: ["refused", "late"],
  });
  expect(trafficIn([...samples, { sent: 350, ended: 900, error: "cut" }]).longestGap).toBe(550);
  expect(trafficIn([])).toMatchObject({ requests: 0, longestGap: 0 });
});

test.each([
  [undefined, { address: "10.0.0.1", url: "https://a.test/x" }, "https://a.test/x"],
  [undefined, { address: "10.0.0.1" }, "http://10.0.0.1/"],
  ["ip", { ip: "2001:db8::1" }, "http://[2001:db8::1]/"],
  ["https://{stack}.{zone}:{port}/health", { zone: "a.test", port: 8443 }, `https://${stack}.a.test:8443/health`],
  [undefined, { url: unknown }, undefined],
])("--url %s with the outputs %j polls %s", (given, outputs, href) => {
  expect(urlFrom(urlPattern(given, Object.keys(outputs)), outputs, stack)?.href).toBe(href);
});

test.each([
  [undefined, { folder: "x" }, "no output is named url or address. The program exports folder."],
  ["https://www.example.test/", {}, "names no output"],
  ["adress", { address: "x" }, 'names the output "adress"'],
  ["address", { address: ["a", "b"] }, "do not make an http"],
  ["url", { url: "postgres://db/" }, "do not make an http"],
])("--url %s with the outputs %j is refused", (given, outputs, message) => {
  expect(() => urlFrom(urlPattern(given, Object.keys(outputs)), outputs, stack)).toThrow(message);
});
