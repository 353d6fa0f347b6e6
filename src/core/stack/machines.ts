// Which of the stack's resources stand behind an address. A pinned host key holds for as long as they stay the same.
import { addressesIn } from "../addresses";
import type { Json } from "../data";
import { type Checkpoint, needsOf, reach } from "./checkpoint";
import { wordsIn } from "./mentions";
import type { Registration } from "./update";
import { generationTypeOf, isPlain, isProvider } from "./urn";
import { plain } from "./values";

type Values = Record<string, Json>;

interface CloudResource {
  urn: string;
  id: string;
  inputs: Values;
  outputs: Values;
  needs: string[];
}

export interface Machines {
  /** Changes when the stack leads the address to another server. Empty if the stack does not have the address. */
  identity: string;
  /** The types of the generations that have the address themselves. */
  generations: string[];
}

/** `registrations` are those of the update in progress, which are newer than the checkpoint. */
export function machinesAt(host: string, checkpoint: Checkpoint, registrations: Iterable<Registration>): Machines {
  const graph = graphOf(checkpoint, registrations);
  const resources = [...graph.values()].filter(({ id, urn }) => id !== "" && !isProvider(urn));
  const behindOf = (holders: string[]): Set<string> => {
    // An association has no address of its own, and leads the holder's address to a server.
    const associations = resources.filter(
      (each) => isPlain(each.urn) && !hasAddress(each) && each.needs.some((urn) => holders.includes(urn)),
    );
    return reach([...holders, ...associations.map(({ urn }) => urn)], (urn) => graph.get(urn)?.needs ?? []);
  };
  const named = holdersOf(host, resources).map(({ urn }) => urn);
  // A server shows a floating address as its own, and goes on doing so after a move, until it is read again.
  const ledTo = [...behindOf(named.filter(isPlain))].flatMap((urn) => generationTypeOf(urn) ?? []);
  const holders = named.filter(
    (urn) => isPlain(urn) || ledTo.length === 0 || ledTo.includes(generationTypeOf(urn) ?? ""),
  );
  const behind = behindOf(holders);
  const machines = resources.filter((each) => holders.includes(each.urn) || (behind.has(each.urn) && hasAddress(each)));
  return {
    identity: machines
      .map(({ urn, id }) => `${generationTypeOf(urn) ?? ""} ${id}`)
      .sort()
      .join("\n"),
    generations: [...new Set(holders.flatMap((urn) => generationTypeOf(urn) ?? []))],
  };
}

function graphOf(checkpoint: Checkpoint, registrations: Iterable<Registration>): Map<string, CloudResource> {
  const graph = new Map<string, CloudResource>();
  const add = (urn: string, id: string, inputs: Values, outputs: Values, needs: string[]): void =>
    void graph.set(urn, { urn, id, inputs: plain(inputs) as Values, outputs: plain(outputs) as Values, needs });
  for (const each of checkpoint.resources)
    if (!each.delete) add(each.urn, each.id ?? "", each.inputs ?? {}, each.outputs ?? {}, needsOf(each));
  for (const { urn, inputs, needs, answer } of registrations)
    if (answer) add(urn, answer.id, inputs, answer.outputs, needs);
  return graph;
}

/** The resources that the cloud gave this address, or else those that chose it: a fixed address, or a DNS record. */
function holdersOf(host: string, resources: CloudResource[]): CloudResource[] {
  const isHost = (value: Json): boolean => typeof value === "string" && value.replace(/\.$|\/\d+$/, "") === host;
  const given = resources.filter(
    ({ inputs, outputs }) => wordsIn(outputs).some(isHost) && !wordsIn(inputs).some(isHost),
  );
  if (given.length > 0) return given;
  return resources.filter(
    ({ inputs }) =>
      Object.values(inputs).some(isHost) || (typeof inputs.name === "string" && host.startsWith(`${inputs.name}.`)),
  );
}

function hasAddress({ inputs, outputs }: CloudResource): boolean {
  return Object.keys(addressesIn(outputs, inputs)).length > 0;
}
