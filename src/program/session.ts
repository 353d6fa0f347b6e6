// The library's side of one pass: what the program has declared, and the answers to the command.
import { AsyncLocalStorage } from "node:async_hooks";
import { writeSync } from "node:fs";
import * as pulumi from "@pulumi/pulumi";
import { type Deferred, deferred } from "../core/deferred";
import { ChangeoverError } from "../core/errors";
import { faultIn } from "../core/strategy";
import { type Link, linkKey, type ProgramApi, version } from "../protocol/messages";
import { misuse } from "../steps/misuse";
import { StepRunner } from "../steps/runner";
import { watchResources } from "./ancestry";
import type { Build } from "./build";
import type { Group } from "./group";
import { changeMembership, healthOf, judge, runStored } from "./member-steps";
import { redirectReferences } from "./sandbox-references";
import { Watched } from "./watched";
import type { Position } from "./workflow-context";
import type { WorkflowDefinition } from "./workflow-types";

export class Session {
  readonly groups: Group[] = [];
  readonly params = new Set<string>();
  readonly workflows = new Map<string, WorkflowDefinition>();
  readonly playing = new AsyncLocalStorage<Position>();
  readonly steps: StepRunner;
  readonly watched: Watched;
  /** Builds that wait for a health check depend on this. */
  readonly released: Deferred<pulumi.Resource[]> = deferred();
  readonly scope: string = `${pulumi.getProject()}/${pulumi.getStack()}`;
  /** Present while a unit that builds may read is yet to take over. Their steps wait for it. */
  hold: Deferred<void> | undefined;
  hasIdled = false;
  private readonly building = new AsyncLocalStorage<Build>();
  private readonly generations = new WeakMap<pulumi.Resource, Build>();

  constructor(readonly link: Link) {
    this.steps = new StepRunner(
      {
        logFolder: link.directive.logFolder,
        report: (report) => link.channel.tell("step", report),
        mask: (secrets) => link.channel.tell("mask", secrets),
        warn: (text) => link.channel.tell("warn", text),
        vet: link.directive.drill && ((deed) => link.channel.call("vet", deed)),
        hostKeys: {
          get: (name, host) => link.channel.call("hostKey", name, host),
          set: (name, host, keys) => link.channel.call("pinHostKey", name, host, keys),
        },
      },
      link.directive.secrets,
    );
    this.watched = new Watched(link, this.steps);
    watchResources(this);
    redirectReferences();
    Object.assign(link.channel.handlers, this.handlers());
    link.snapshot = () => {
      this.hasIdled = true;
      return {
        units: this.groups.map(({ declared }) => declared),
        builds: Object.fromEntries(this.builds.map(({ slot, status }) => [slot, status])),
        workflows: [...this.workflows].map(([name, { description }]) => ({ name, description })),
      };
    };
  }

  get isPreview(): boolean {
    return this.link.directive.kind === "preview";
  }

  /** The build whose function, or one of whose callbacks, is running. */
  get current(): Build | undefined {
    return this.building.getStore();
  }

  within<T>(build: Build, act: () => T): T {
    this.generations.set(build.generation, build);
    return this.building.run(build, act);
  }

  buildOf(generation: pulumi.Resource): Build | undefined {
    return this.generations.get(generation);
  }

  group(name: string): Group | undefined {
    return this.groups.find((group) => group.name === name);
  }

  add(group: Group): void {
    this.checkFree(namesOf(group));
    this.groups.push(group);
  }

  /** A unit checks its name before it registers, or Pulumi would be first to object, with a URN. */
  checkFree(names: string[]): void {
    const mine = new Set(names);
    const twice = this.groups.flatMap(namesOf).find((name) => mine.has(name));
    if (twice !== undefined)
      throw misuse(
        `Two units claim the name "${twice}".`,
        "Give each a name of its own, and remove an alias once its rename is deployed.",
      );
  }

  private get builds(): Build[] {
    return this.groups.flatMap(({ builds }) => builds);
  }

  private buildIn(slot: string): Build {
    const build = this.builds.find((each) => each.slot === slot);
    if (!build) throw new Error(`Nothing builds ${slot}.`);
    return build;
  }

  private handlers(): Omit<ProgramApi, "start" | "idle" | "leave"> {
    return {
      release: () => this.released.resolve([]),
      holdSteps: (held) => {
        if (!held) this.hold?.resolve();
        this.hold = held ? (this.hold ?? deferred()) : undefined;
      },
      draft: (slot) => this.buildIn(slot).record,
      seal: (slot, resources) => this.buildIn(slot).seal(resources),
      open: (opening) => this.group(opening.unit)?.open(opening),
      stages: (unit, outdated) => {
        const group = this.group(unit);
        const stages = group?.args.strategy.stages({ outdated: [...outdated], size: group.slots.length }) ?? [];
        const single =
          group?.args.members === undefined &&
          stages.some(({ method }) => method === "trial" || method === "deleteFirst");
        const fault = single ? "a unit can only be replaced, or updated in place" : faultIn(stages, outdated);
        if (!fault) return stages;
        throw new ChangeoverError(`The strategy of ${unit} gave a plan that cannot run: ${fault}.`, {
          where: group?.declared.where,
        });
      },
      steps: (generation, phase) => runStored(this, generation, phase),
      verifyFunctions: (slot) => this.buildIn(slot).verifyFunctions(),
      confirm: async (unit, ...how) => this.group(unit)?.confirms.run(...how) ?? { results: {}, failures: [] },
      judge: (...args) => judge(this, ...args),
      membership: (...args) => changeMembership(this, ...args),
      health: (...args) => healthOf(this, ...args),
      lookAgain: () => this.watched.lookAgain(),
      mask: (secrets) => {
        for (const secret of secrets) this.steps.redactor.add(secret);
      },
      workflow: async (playing) => (await import("./workflow-player.js")).playWorkflow(this, playing),
      stop: () => this.steps.stop(),
    };
  }
}

function namesOf({ name, slots, formerNames }: Group): string[] {
  return [name, ...slots, ...formerNames];
}

const sessionKey: unique symbol = Symbol.for("changeover.session");
const shared = globalThis as { [linkKey]?: Link; [sessionKey]?: Session };

const refusal = "This program uses changeover, and plain Pulumi would run it without its gates. Nothing was changed.";
const instead =
  "Run `changeover up` or `changeover preview`. Other Pulumi commands, such as `config` and `stack output`, work as always.";

/** Joins the pass that runs this process, if one does. Importing the library calls this, before the program declares anything. */
export function joinSession(): Session | undefined {
  const link = shared[linkKey];
  if (!pulumi.runtime.getStackResource()) return undefined;
  if (!link) {
    if (!process.env.PULUMI_NODEJS_MONITOR) return undefined;
    // Throwing would not do: resources that are already declared would still be sent.
    writeSync(2, `error: ${refusal}\n${instead}\n`);
    process.exit(2);
  }
  if (!shared[sessionKey] && link.version !== version) {
    throw new ChangeoverError(`The command is changeover ${link.version}, and the program uses ${version}.`, {
      code: "not-set-up",
      fix: "Run the project's own copy: npx changeover",
    });
  }
  shared[sessionKey] ??= new Session(link);
  return shared[sessionKey];
}

export function activeSession(): Session {
  const session = joinSession();
  if (!session) throw new ChangeoverError(refusal, { fix: instead });
  return session;
}

/** The session, for something that the program declares under this name. */
export function sessionFor(name: string): Session {
  const session = activeSession();
  if (typeof name !== "string" || name.trim() === "" || name in Object.prototype) {
    throw misuse(`${JSON.stringify(name)} cannot be a name.`, 'Give the name first, as in new Unit("web", { … }).');
  }
  if (session.current)
    throw misuse(
      `${name} is declared inside the build of ${session.current.blueprint.unit}.`,
      "Declare it beside that unit, and read its outputs.",
    );
  if (session.hasIdled)
    throw misuse(
      `${name} is declared in an apply that waits for a unit.`,
      "Declare it outside the apply, and pass the Output in its inputs.",
    );
  return session;
}
