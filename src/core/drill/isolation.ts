// Keeps a drill to what it has made itself. Each resource and each action is judged before it has any effect.
import { wordPattern } from "../addresses";
import { isRecord, type Json, own, reveal, stringsIn, unknownValue } from "../data";
import { isDnsRecord } from "../readers/kinds";
import { wordsIn } from "../stack/mentions";
import type { Registration } from "../stack/update";
import { generationTypeOf, isPlain, isProvider, labelOf, nameOf, typeOf } from "../stack/urn";
import { isPartlyUnknown, plain } from "../stack/values";
import { type Claims, namesIn } from "./claims";

type Values = Record<string, Json>;

/** An action that a step is to run. */
export interface Deed {
  subject: string;
  phase: string;
  step: string;
  kind: string;
  args: Json;
}

export interface Objection {
  message: string;
  /** The name that `--allow` takes, if a person may overrule it. */
  allow?: string | undefined;
  where?: string | undefined;
}

/** Inputs that name something which a resource attaches to, joins or changes. */
const reference =
  /(Ids?|Arns?|Urns?|Uuid)$|^(ipAddress|publicIp|natIp|floatingIp|reservedIp|ipv4s?|sharedIpv4s|instances?|disk|elb|(instance|disk|staticIp)Name)$/;
/** Of those, what a resource only reads or lies within. */
const surroundings =
  /(image|ami|snapshot|backup|stackscript|vpc|subnet|zone|domain|project|account|owner|key|certificate|policy|subscription|tenant|client|^os)(Ids?|Arns?|Uuid)$|securityGroupIds$/i;
/** Inputs that pick servers by a tag, whichever stack they are of. */
const selector = /^(dropletTag|labelSelector|targetTags)$/;
/** Maps whose keys are the user's own. */
const freeForm = /^(tags|tagsAll|labels|annotations|env|environment|variables|vars|extraVars|triggers|headers)$/;
/** Creating one of these under a name that exists takes it over, and deleting it then deletes it for its owner too. */
const takesOver = /:(Tag|\w*Bucket(V2)?|Topic|Queue|Cluster|Parameter)$|^kubernetes:/;
const runsCode = /^(command:local|pulumi-nodejs:dynamic)/;

const readsOnly = /^changeover:(http|tcp|prometheus)\./;
const logsIn = /^changeover:(ssh|ansible)\./;
const checks = ["verify", "confirm", "health", "trial"];

/** The texts and numbers in a value, each with the key that it is under. */
function leavesOf(value: Json | undefined, key = ""): [key: string, leaf: string][] {
  if (Array.isArray(value)) return value.flatMap((item) => leavesOf(item, key));
  if (isRecord(value))
    return freeForm.test(key) ? [] : Object.entries(value).flatMap(([inner, item]) => leavesOf(item, inner));
  return value && typeof value !== "boolean" ? [[key, String(value)]] : [];
}

export class Isolation {
  private readonly made = new Set<string>();
  private readonly uniqueNames: Set<string>;
  private readonly foreign: RegExp;

  /** `allowed` are the resources and steps that a person has vouched for. */
  constructor(
    readonly stack: string,
    private readonly claims: Claims,
    private readonly allowed: string[],
  ) {
    this.uniqueNames = new Set([stack]);
    // An ID that is a plain word could be part of any text, so it counts only as a whole value.
    this.foreign = wordPattern(Object.keys(claims.words).filter((word) => /[\d.]/.test(word)));
  }

  /** Notes a resource of the drill's stack. What it was given is not its own, but for its name. */
  add({ id, inputs = {}, outputs = {} }: { id?: string | undefined; inputs?: Values; outputs?: Values }): void {
    const given = new Set(wordsIn(plain(inputs)));
    const chosen = wordsIn(plain(outputs)).filter((word) => !given.has(word));
    for (const word of [id ?? [], chosen, namesIn(plain(inputs) as Values)].flat()) this.made.add(word);
  }

  addGeneration(name: string): void {
    this.uniqueNames.add(name);
  }

  /** A value that is not known yet passes, and is judged again once it is. */
  isOwn(word: string): boolean {
    return this.made.has(word) || this.hasStackName(word);
  }

  objectionTo(registration: Registration): Objection | undefined {
    const { urn, kind, imports, where } = registration;
    const [type, allow] = [typeOf(urn), nameOf(urn)];
    const inputs = plain(registration.inputs) as Values;
    const say = (text: string): string => `${labelOf(urn)} ${text}.`;
    if (imports) return { message: say("is imported, so the drill would end by deleting it"), where };
    if (kind === "component" || (kind === "read" && type !== "pulumi:pulumi:StackReference")) return undefined;
    if (isDnsRecord(type, inputs) && !this.hasOwnName(inputs))
      return {
        message: say("has a DNS name without the stack's name in it, so the drill would take its traffic"),
        where,
      };
    if (this.allowed.includes(allow)) return undefined;
    const reason = kind === "read" ? "gives the program what another stack owns" : this.reachOf(registration, inputs);
    return reason ? { message: say(reason), allow, where } : undefined;
  }

  objectionToDeed(deed: Deed): Objection | undefined {
    if (readsOnly.test(deed.kind) || this.allowed.includes(deed.step)) return undefined;
    const args = reveal(deed.args) as Json;
    const reason =
      this.borrowedIn(args) ??
      (logsIn.test(deed.kind) && this.hasStrangeHost(args)
        ? "logs in to a host that the drill has not made"
        : undefined) ??
      (isOpaque(deed) && deed.phase !== "provision"
        ? "may move traffic, by code that a drill cannot see into"
        : undefined);
    return reason ? { message: `${labelOfDeed(deed)} ${reason}.`, allow: deed.step } : undefined;
  }

  private reachOf({ urn, needs, inApply }: Registration, inputs: Values): string | undefined {
    const type = typeOf(urn);
    const borrowed = this.borrowedIn(inputs);
    if (borrowed || isProvider(urn)) return borrowed;
    const isReference = (key: string): boolean => reference.test(key) && !surroundings.test(key);
    const [referring] = leavesOf(inputs).find(([key, leaf]) => isReference(key) && !this.isOwn(leaf)) ?? [];
    if (referring) return `has something that the drill has not made as its ${referring}`;
    const isSelector = (key: string): boolean =>
      selector.test(key) || (key === "tags" && /^digitalocean:.*:Firewall$/.test(type));
    const [selecting] = leavesOf(inputs).find(([key, leaf]) => isSelector(key) && !this.hasStackName(leaf)) ?? [];
    if (selecting) return `picks servers by a fixed ${selecting}, which another stack's may have too`;
    if (type.startsWith("command:remote") && this.hasStrangeHost(inputs))
      return "logs in to a host that the drill has not made";
    if (runsCode.test(type) && isPlain(urn) && (inApply || needs.some(generationTypeOf)))
      return "may move traffic, by code that a drill cannot see into";
    return this.clashOf(type, inputs);
  }

  private clashOf(type: string, inputs: Values): string | undefined {
    const fixed = namesIn(inputs).filter((name) => !this.hasStackName(name));
    if (fixed.length > 0 && takesOver.test(type)) return "has a fixed name, so it may take over one that exists";
    const owner = fixed.map((name) => own(this.claims.names, `${type} ${name}`)).find(Boolean);
    // A name need only be unique within the resource's parent.
    const hasOwnParent = Object.entries(inputs).some(
      ([key, value]) => /(Id|Arn)$/.test(key) && this.isOwn(String(value)),
    );
    return owner && !hasOwnParent ? `has the same name as ${owner}` : undefined;
  }

  /** A generation's name counts too: it is unique to the stack, though the stack's name may be cut off in it. */
  private hasStackName(name: string): boolean {
    return name === unknownValue || isPartlyUnknown(name) || [...this.uniqueNames].some((each) => name.includes(each));
  }

  private hasOwnName(record: Values): boolean {
    const isZone = (key: string): boolean => /^(zone|managedZone|domain)(Id|Name)?$/.test(key);
    return Object.entries(record).some(([key, value]) =>
      isZone(key)
        ? this.isOwn(String(value))
        : /^(name|subdomain|hostname)$/.test(key) && this.hasStackName(String(value)),
    );
  }

  /** A jump host is only passed through. */
  private hasStrangeHost(value: Json | undefined): boolean {
    if (typeof value !== "object" || value === null) return false;
    return Object.entries(value).some(([key, item]) =>
      key === "host" && typeof item === "string"
        ? !this.isOwn(item)
        : key !== "jump" && !freeForm.test(key) && this.hasStrangeHost(item),
    );
  }

  private borrowedIn(value: Json): string | undefined {
    const ownNames = new RegExp(`[\\w.-]*${this.stack}[\\w.-]*`, "g");
    const ids = leavesOf(value).flatMap(([key, leaf]) => (reference.test(key) ? leaf : []));
    const word = [...ids, ...stringsIn(value)]
      .flatMap((text) => [text, ...(text.replace(ownNames, "").match(this.foreign) ?? [])])
      .find((each) => own(this.claims.words, each) && !this.made.has(each));
    return word && `names ${own(this.claims.words, word)}`;
  }
}

/** It runs the user's own code on this machine, and is no check. */
export function isOpaque({ kind, phase }: Deed): boolean {
  return !checks.includes(phase) && (!kind.startsWith("changeover:") || /^changeover:(local\.|function:)/.test(kind));
}

export function runsOwnCode(urn: string): boolean {
  return runsCode.test(typeOf(urn));
}

/** The same for every generation and member of a unit. */
export function labelOfDeed({ subject, phase, step }: Deed): string {
  return `The ${phase} step "${step}" of ${subject.replace(/(\[.*\])? \d+$/, "")}`;
}
