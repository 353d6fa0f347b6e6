// Interprets the program that a history has generated. test/simulation/model/program.ts describes the data.
const { readFileSync } = require("node:fs");
const { request } = require("node:http");
const pulumi = require("@pulumi/pulumi");
const { canary, defineAction, Fleet, inPlace, rolling, Unit } = require("changeover");

const program = JSON.parse(readFileSync("program.json", "utf8"));
const once = { retries: 0 };

const step = defineAction("step", async (call) => {
  const status = await new Promise((resolve, reject) => {
    request(`${process.env.FAKE_CLOUD}/step`, { method: "POST", agent: false }, (answer) => {
      answer.resume();
      resolve(answer.statusCode);
    })
      .on("error", reject)
      .end(JSON.stringify(call));
  });
  if (status !== 200) throw new Error(`The ${call.phase} step failed.`);
});

class Thing extends pulumi.CustomResource {
  constructor(kind, name, inputs, options) {
    super(
      `fake:index:${kind}`,
      name,
      ["Server", "Database"].includes(kind) ? { ...inputs, publicIp: undefined } : inputs,
      options,
    );
  }
}

const aliasesOf = ({ alias }) => ({ aliases: alias ? [{ name: alias }] : [] });
const key = program.key && new Thing("Key", program.key.name, { version: program.key.version }, aliasesOf(program.key));

/** By role or door: what its readers get. */
const sources = new Map();

for (const { role, name } of program.plain) {
  const { id } = new Thing("Server", name, { role, release: 1, uses: [] });
  sources.set(role, { target: id, each: id.apply((target) => [{ target }]) });
}

function build(spec, gen, { release, uses }) {
  const { role } = spec;
  const inputs = { role, member: gen.member, release, uses, key: spec.keyed ? key.id : undefined };
  const vm = new Thing(spec.store ? "Database" : "Server", "vm", inputs, { parent: gen });
  const self = { role, server: vm.id, number: gen.number, address: vm.publicIp };
  gen.provision("provision", step({ ...self, phase: "provision", release, uses }), once);
  for (const phase of spec.hooks ? ["verify", "activate", "retire"] : ["verify"])
    gen[phase](phase, step({ ...self, phase }), once);
  for (const phase of spec.handsOver ? ["handOver", "takeOver"] : []) gen[phase](phase, step({ ...self, phase }), once);
  return { ...Object.fromEntries(spec.fields.map((field) => [field, vm.id])), self, member: gen.member };
}

function fleetOptions({ members, update, batch, minHealthy, cluster, waitAt }) {
  const on = (phase) => (member) => step({ ...member.self, phase });
  const among = (phase) => (member, peers) =>
    step({ ...member.self, phase, peers: peers.map(({ self }) => self.server) });
  const strategies = {
    replace: () => rolling({ batch }),
    deleteFirst: () => rolling({ batch, deleteFirst: true }),
    inPlace: () => inPlace({ batch }),
    canary: () => canary({ batch, waitAt: waitAt ? [waitAt] : [], check: on("trial") }),
  };
  return {
    size: members,
    update: strategies[update](),
    ...(minHealthy !== undefined && { minHealthy, health: on("health"), healthTimeout: "1s" }),
    ...(cluster && { cluster: { bootstrap: among("bootstrap"), join: among("join"), leave: among("leave"), ...once } }),
  };
}

for (const spec of program.units) {
  const { role, name, members, keepPrevious, onFailure, heal, scratch } = spec;
  const upstream = sources.get(spec.reads);
  const args = {
    inputs: { release: spec.release, uses: upstream ? upstream.target.apply((target) => [target].flat()) : [] },
    build: (gen, inputs) => build(spec, gen, inputs),
    onFailure,
    heal,
    scratch,
    ...(keepPrevious > 0 && { keepPrevious: `${keepPrevious}ms` }),
  };
  const field = spec.fields.at(-1);
  const named = (outputs) => ({ target: outputs[field], member: outputs.member });
  const group = members
    ? new Fleet(name, { ...args, ...fleetOptions(spec) }, aliasesOf(spec))
    : new Unit(
        name,
        { ...args, adopt: spec.adopt, ...(spec.update === "inPlace" && { update: inPlace() }) },
        aliasesOf(spec),
      );
  group.confirm("confirm", step({ role, phase: "confirm" }), once);
  if (spec.readsCandidates) exports[role] = group.candidates.apply((all) => all.length);
  const each = members ? group.members.apply((all) => all.map(named)) : group.outputs.apply((one) => [named(one)]);
  const target = members ? each.apply((all) => all.map((one) => one.target ?? null)) : group.outputs[field];
  sources.set(role, { target, each, weights: spec.update === "canary" ? group.weights : undefined });
}

for (const spec of program.readers) {
  const { door, name, kind, setting } = spec;
  const { target, each, weights } = sources.get(spec.source);
  if (spec.each) {
    each.apply((all) => {
      for (const one of all) {
        const whose = spec.each === "member" ? `member ${one.member}` : one.target;
        new Thing(kind, `${name} for ${whose}`, { door, setting, target: one.target });
      }
    });
    continue;
  }
  const options = { ...aliasesOf(spec), deleteBeforeReplace: kind === "Volume" };
  const type = kind !== "Volume" ? kind : spec.mounted ? "VolumeAttachment" : "Lease";
  sources.set(door, { target: new Thing(type, name, { door, setting, target, weights }, options).target });
}
