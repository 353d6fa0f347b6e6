import { expect, test } from "vitest";
import { warningsFor } from "../../src/core/planning/plan-of.js";
import { ttlOf } from "../../src/core/readers/kinds.js";

const seal = "urn:pulumi:dev::app::changeover:index:Unit$changeover:web:Generation1$changeover:index:Verified::web";

function warnings(type, { ops = [], ...registration }) {
  const urn = `urn:pulumi:dev::app::${type}::ip`;
  return warningsFor({
    registrations: new Map([[urn, { urn, kind: "custom", inputs: {}, reads: {}, needs: [seal], ...registration }]]),
    steps: new Map([[urn, ops.map((op) => ({ op }))]]),
  });
}

test.each([
  ["aws:ec2/eip:Eip", "instance", "aws.ec2.EipAssociation"],
  ["aws:ec2/eip:Eip", "networkInterface", "aws.ec2.EipAssociation"],
  ["linode:index/networkingIp:NetworkingIp", "linodeId", "linode.NodeBalancer"],
  ["hcloud:index/primaryIp:PrimaryIp", "assigneeId", "hcloud.FloatingIp"],
])("the plan names %s as a gap if its %s reads a unit, and offers %s", (type, property, instead) => {
  const named = [expect.stringMatching(`"ip" leaves a gap: when its ${property} changes.* Use an? ${instead}`)];
  expect(warnings(type, { reads: { [property]: [seal] } })).toEqual(named);
  expect(warnings(type, { inApply: true, inputs: { [property]: "1" } })).toEqual(named);
  expect(warnings(type, { reads: { tags: [seal] }, inputs: { [property]: "1" } })).toEqual([]);
});

test("a reader that is deleted first is told so only if it need not be", () => {
  const ops = ["delete-replaced", "replace", "create-replacement"];
  expect(warnings("aws:ec2/eipAssociation:EipAssociation", { ops })[0]).toContain("Without deleteBeforeReplace");
  expect(warnings("aws:lb/listener:Listener", { ops })[0]).toMatch(/stops in between\.$/);
});

test.each([
  ["aws:route53/record:Record", { zoneId: "Z", ttl: 120 }, {}, 120],
  ["aws:route53/record:Record", { zoneId: "Z", aliases: [] }, {}, 60],
  ["digitalocean:index/dnsRecord:DnsRecord", { domain: "a.test" }, { ttl: 900 }, 900],
  ["digitalocean:index/domain:Domain", { name: "a.test", ipAddress: "10.0.0.1" }, {}, 1800],
  ["cloudflare:index/dnsRecord:DnsRecord", { zoneId: "z", ttl: 1 }, {}, 300],
  ["linode:index/domainRecord:DomainRecord", { domainId: 1, ttlSec: 30 }, {}, 30],
  ["linode:index/domainRecord:DomainRecord", { domainId: 1 }, { ttlSec: 0 }, 86_400],
  ["hcloud:index/zoneRrset:ZoneRrset", { zone: "a.test" }, {}, 3600],
  ["gcp:dns/recordSet:RecordSet", { managedZone: "a", ttl: 300 }, {}, 300],
  ["namecheap:index/domainRecords:DomainRecords", { domain: "a.test", records: [{ ttl: 60 }, { ttl: 600 }] }, {}, 600],
  ["pulumi-nodejs:dynamic:Resource", { value: "10.0.0.1", ttl: "45" }, {}, 45],
  ["pulumi-nodejs:dynamic:Resource", { value: "10.0.0.1" }, {}, 0],
  ["digitalocean:index/cdn:Cdn", { ttl: 3600 }, {}, 0],
])("clients cache %s with %j and %j for %d s", (type, inputs, outputs, seconds) => {
  expect(ttlOf({ type, inputs, outputs }, [])).toBe(seconds);
});

test("a record with no TTL has that of its zone", () => {
  const zone = { type: "hcloud:index/zone:Zone", outputs: { ttl: 7200 } };
  expect(ttlOf({ type: "hcloud:index/zoneRecord:ZoneRecord", inputs: { zone: "a.test" } }, [zone])).toBe(7200);
});
