// What a run remembers between passes. A crash loses it, and nothing that safety needs is only here.
import { own } from "./data";
import type { Look, Sighting } from "./evidence";
import { awaitsNaming, dataOf } from "./holders";
import {
  type BuildOrder,
  type Failure,
  isSwitch,
  type Moved,
  type Outcome,
  type Pass,
  type Phase,
  slotOrders,
  type UnitOrder,
} from "./pass";
import { find, type Generation, type GenerationId, idOf, liveIn, marksOf, recordOf, type State } from "./state";

const switchTries = 3;

export interface Progress {
  /** How many of each unit's moves are finished. */
  moves: Record<string, number>;
  /** By slot: the generation that this run has verified. */
  verified: Record<string, number>;
  /** The generations that this run has set out to create. */
  created: GenerationId[];
  /** How far the program has been applied: not yet, by a pass that switched or has more to do, or in full. */
  applied: "no" | "partly" | "fully";
  /** The last forward pass showed `candidates` a generation that has since gone. */
  candidatesStale: boolean;
  /** The last forward pass stopped short of its end, and is to be run again. */
  repeating: boolean;
  /** The plan no longer holds. */
  replan: boolean;

  /** A switch on its way to being final: `moved` waits for a look at the cloud, and `proven` for a pass to store it. */
  switch?: { stage: "moved" | "proven"; moved: Moved } | undefined;
  /** Switches that failed in a row. */
  tries: number;
  /** Whether the stored state of readers may be behind the cloud, or has just been read from it. */
  readers: "stale" | "assumed" | "fresh";
  /** The units whose generations have been read from the cloud since the run began. */
  inspected: string[];
  /** Generations that served, and that a look has shown may be deleted. */
  cleared: GenerationId[];
  /** Generations that a look has shown to be whole, with their readers on them. */
  seen: GenerationId[];
  /** The old copies of readers have been deleted since the last switch. */
  swept: boolean;
  /** No switch is left half made by an earlier run. */
  recovered: boolean;
  /** A reader's update was cut short, and a refresh could not show that it landed. */
  switchUnconfirmed: boolean;

  failures: Failure[];
  /** The units that the failures have stopped. Those only go back and are tidied. */
  halted: string[] | "all";
  /** Each keeps its subject from being deleted, and the run goes on where it can. */
  retireFailures: Failure[];
  /** Generations that stay for as long as the dead ones that serve in their place do. */
  spared: NonNullable<Outcome["spared"]>;
  rejected: GenerationId[];
  /** Settle passes that failed, and are not tried again. `retreat` is going back before a deployment, and `look` the look that tidying up before one needs. */
  gaveUp: (Pass["purpose"] | "retreat" | "look")[];
  /** The units whose readers that the program no longer declares have been deleted. */
  dropped: string[];
}

export function freshProgress(): Progress {
  return {
    ...{ moves: {}, verified: {}, created: [], applied: "no", candidatesStale: false, repeating: false, replan: false },
    ...{
      tries: 0,
      readers: "assumed",
      cleared: [],
      seen: [],
      inspected: [],
      swept: false,
      recovered: false,
      switchUnconfirmed: false,
    },
    ...{ failures: [], halted: [], retireFailures: [], spared: [], rejected: [], gaveUp: [], dropped: [] },
  };
}

export function cannotRetire({ retireFailures }: Progress, { id }: Generation): boolean {
  return retireFailures.some(({ subject }) => subject === id);
}

/** The entries of `spared` whose dead generations are still live. */
export function stillSpared(state: State, { spared }: Progress): Progress["spared"] {
  const isLive = (id: GenerationId): boolean =>
    state.generations.some((each) => each.id === id && liveIn(state, each.slot) === each);
  return spared.filter(({ until }) => until.every(isLive));
}

/** Whatever else is decided, this run does not remove it. `named` is as for `awaitsNaming`. */
export function mustStay(state: State, progress: Progress, generation: Generation, named: string[]): boolean {
  return (
    cannotRetire(progress, generation) ||
    generation.lingers === true ||
    (awaitsNaming(state, generation, named) && !progress.created.includes(generation.id)) ||
    stillSpared(state, progress).some(({ id }) => id === generation.id)
  );
}

export function isHalted({ halted }: Progress, unit: string | undefined): boolean {
  return halted === "all" || halted.includes(unit ?? "");
}

/** A generation that has served is deleted only after a look at the cloud. */
export function needsLook(state: State, { cleared }: Progress, generation: Generation): boolean {
  return marksOf(state, generation).served === true && !cleared.includes(generation.id);
}

/** A new plan starts its moves afresh. What the run has learnt about the stack stays. */
export function replanned(progress: Progress): Progress {
  const { moves, verified, applied, candidatesStale, repeating, replan } = freshProgress();
  return { ...progress, moves, verified, applied, candidatesStale, repeating, replan, tries: 0, recovered: true };
}

/** Folds a finished pass into the run's progress. `after` is the state that the pass left. */
export function advance(before: Progress, pass: Pass, outcome: Outcome, after: State): Progress {
  if (pass.proves && !outcome.stored && among(outcome.failures, "health").length > 0)
    return disproved(before, pass.proves, outcome.failures, after);
  const retireFailures = among(outcome.failures, "retire", "leave");
  const failures = outcome.failures.filter((failure) => !retireFailures.includes(failure));
  const switched = slotOrders(pass).filter(({ switches }) => switches);
  const isUnmoved = (id: GenerationId): boolean => !switched.some(({ slot }) => id.startsWith(`${slot} `));
  const staysOpen = outcome.readdressed === true && (!outcome.moved || switched.some(({ commits }) => !commits));
  const isUnfinished = switched.length > 0 && (outcome.again === true || pass.purpose === "repeat" || staysOpen);
  let progress: Progress = {
    ...before,
    switch: outcome.stored && (!pass.drops || failures.length > 0) ? undefined : before.switch,
    dropped: outcome.again ? before.dropped : [...before.dropped, ...(pass.drops ?? [])],
    retireFailures: [...before.retireFailures, ...retireFailures],
    spared: [...before.spared, ...(outcome.spared ?? [])],
    // The engine stops at the first resource that fails, and that may be in the middle of any reader's update.
    // A reader that has moved may also have changed its server's address, and no look follows a switch that is unfinished.
    readers: among(failures, "switch", "create", "resource").length > 0 || isUnfinished ? "stale" : "assumed",
    created: [...before.created, ...builtIn(pass, "create")],
    cleared: before.cleared.filter(isUnmoved),
    seen: before.seen.filter(isUnmoved),
    swept:
      pass.purpose === "sweep" ? !outcome.again : before.swept && (switched.length === 0 || outcome.again === true),
    recovered: true,
  };
  if (among(failures, "interrupted").length > 0) return failed(progress, failures, "all");
  if (pass.kind === "forward") progress = { ...progress, ...achieved(before, pass, outcome, after) };
  if (failures.length === 0 && outcome.again) return { ...progress, recovered: pass.purpose !== "repeat" };

  const halted = haltedBy(pass.units, failures, after);
  const units = outcome.moved?.units.filter(({ name }) => halted !== "all" && !halted.includes(name)) ?? [];
  if (outcome.moved && units.length > 0) progress = withMoved(progress, { ...outcome.moved, units });
  return failures.length === 0 ? progress : afterFailure(progress, before, pass, failures, after);
}

/** A trial makes nothing final, and a switch that was only repeated is the next pass's to finish or undo. */
function withMoved(progress: Progress, moved: Moved): Progress {
  const final = moved.units.filter(({ slots }) => slots.some(({ switches, commits }) => switches && commits));
  const others = moved.units.filter((unit) => !final.includes(unit));
  const counted = countMoves({ ...progress, tries: final.length > 0 ? progress.tries : 0 }, others);
  return final.length > 0 ? { ...counted, switch: { stage: "moved", moved: { ...moved, units: final } } } : counted;
}

function countMoves(progress: Progress, units: UnitOrder[]): Progress {
  const [moves, verified] = [{ ...progress.moves }, { ...progress.verified }];
  for (const { name, slots } of units.filter(({ confirm }) => confirm)) {
    moves[name] = (own(moves, name) ?? 0) + 1;
    // A unit that carried one stage of a trial was built for that stage alone.
    for (const { slot, commits, trial } of slots) if (!commits && trial === undefined) delete verified[slot];
  }
  return { ...progress, moves, verified };
}

function afterFailure(
  progress: Progress,
  before: Progress,
  pass: Pick<Pass, "kind" | "purpose" | "units" | "check" | "courtesy">,
  failures: Failure[],
  after: State,
): Progress {
  if (failures.every(({ phase }) => phase === "switch") && before.tries + 1 < switchTries && pass.purpose !== "tidy")
    return { ...progress, tries: before.tries + 1, recovered: pass.purpose !== "repeat", swept: false };
  const spent = { ...progress, tries: 0 };
  if (pass.kind === "settle") return afterFailedSettle(spent, pass, failures);

  // What an earlier run left may have gone bad since, and is built again. What this run built gets no second try.
  const holders = after.generations.filter((each) => liveIn(after, each.slot) === each && dataOf(after, each));
  const named = slotOrders(pass).flatMap(({ slot, build }) => (build?.named ? idOf(slot, build.number) : []));
  const resumed = [...builtIn(pass, "resume"), ...builtIn(pass, "finish")].filter(
    (id) => ![...before.created, ...named].includes(id) && !holders.some((holder) => holder.id === id),
  );
  const unfit = among(failures, "verify").flatMap(({ subject }) => resumed.filter((id) => id === subject));
  if (unfit.length === failures.length) return { ...spent, replan: true, rejected: [...before.rejected, ...unfit] };
  const blamed = pass.units.flatMap((unit) => blame(unit, failures, after));
  return failed(
    { ...spent, rejected: [...before.rejected, ...unfit, ...blamed] },
    failures,
    haltedBy(pass.units, failures, after),
  );
}

/** Folds a look at the cloud into the run's progress. A failure in place of the sighting says that the cloud could not be read. */
export function afterLook(before: Progress, look: Look, sighting: Sighting | Failure, state: State): Progress {
  const isBlind = "phase" in sighting;
  const { cleared, serving, findings } = isBlind
    ? { cleared: [], serving: [], findings: look.slots.map(({ slot }) => ({ slot, failure: sighting })) }
    : sighting;
  const progress: Progress = {
    ...before,
    readers: isBlind ? "assumed" : "fresh",
    cleared: [...before.cleared, ...cleared],
    seen: [...before.seen, ...serving],
  };
  const keeping = (): Failure[] =>
    findings.flatMap(({ slot, failure }) => {
      const serve = look.slots.find((each) => each.slot === slot)?.serve;
      const going = state.generations.filter(
        (each) => each.slot === slot && each.number !== serve && marksOf(state, each).served,
      );
      return going.map(
        ({ id }): Failure => ({
          phase: "delete",
          subject: id,
          message: `${id} was not deleted. ${failure.message}`,
          fix: isBlind ? failure.fix : "Run `changeover preview` to see what `changeover up` would put right.",
        }),
      );
    });
  if (before.switch?.stage !== "moved") {
    // The same look comes again once the program has been applied.
    if (findings.length > 0 && look.courtesy) return { ...progress, gaveUp: [...progress.gaveUp, "look"] };
    return { ...progress, retireFailures: [...progress.retireFailures, ...keeping()] };
  }

  const { moved } = before.switch;
  const proven = (units: UnitOrder[], from: Progress): Progress =>
    units.length > 0
      ? { ...countMoves(from, units), switch: { stage: "proven", moved: { ...moved, units } } }
      : { ...from, switch: undefined };
  if (findings.length === 0) return proven(moved.units, { ...progress, tries: 0 });
  // The update ended well and the confirm steps passed, so the switch stands. Only the deletes wait for the cloud.
  if (isBlind && moved.purpose !== "back")
    return proven(moved.units, { ...progress, tries: 0, retireFailures: [...progress.retireFailures, ...keeping()] });
  const failures = [...new Set(findings.map(({ failure }) => failure))];
  const kind = moved.purpose === "apply" ? "forward" : "settle";
  const halted = kind === "forward" ? haltedBy(moved.units, failures, state) : "all";
  const sound = moved.units.filter(({ name }) => halted !== "all" && !halted.includes(name));
  return afterFailure({ ...proven(sound, progress), repeating: true }, before, { ...moved, kind }, failures, state);
}

/** A successor has died since the look. The units that share nothing with it keep their switches. */
function disproved(before: Progress, moved: Moved, failures: Failure[], state: State): Progress {
  const halted = haltedBy(moved.units, failures, state);
  const units = moved.units.filter(({ name }) => halted !== "all" && !halted.includes(name));
  const sound: Progress["switch"] = units.length > 0 ? { stage: "proven", moved: { ...moved, units } } : undefined;
  return afterFailure(
    { ...before, switch: sound, readers: "assumed" },
    before,
    { ...moved, kind: "forward" },
    failures,
    state,
  );
}

function among(failures: Failure[], ...phases: Phase[]): Failure[] {
  return failures.filter(({ phase }) => phases.includes(phase));
}

function failed(progress: Progress, failures: Failure[], units: Progress["halted"]): Progress {
  const halted = units === "all" || progress.halted === "all" ? "all" : [...progress.halted, ...units];
  return { ...progress, halted, failures: [...progress.failures, ...failures] };
}

function builtIn(pass: Pick<Pass, "units">, mode: BuildOrder["mode"]): GenerationId[] {
  return slotOrders(pass).flatMap(({ slot, build }) => (build?.mode === mode ? idOf(slot, build.number) : []));
}

/** The unit that a failure counts against, if it is any one unit's. */
function culpritOf(units: UnitOrder[], { subject, unit }: Failure, state: State): UnitOrder | undefined {
  const slot = state.generations.find(({ id }) => id === subject)?.slot;
  return units.find(
    ({ name, slots }) =>
      name === (unit ?? subject) ||
      slots.some((order) => order.slot === slot || idOf(order.slot, order.build?.number ?? 0) === subject),
  );
}

export function haltedBy(units: UnitOrder[], failures: Failure[], state: State): Progress["halted"] {
  const groups = failures.map((failure) => {
    const culprit = culpritOf(units, failure, state);
    return culprit?.aside && !culprit.stages ? undefined : culprit?.linked;
  });
  return groups.includes(undefined) ? "all" : groups.flatMap((linked) => linked ?? []);
}

/** What a forward pass got done, whether or not it failed. */
function achieved(before: Progress, pass: Pass, outcome: Outcome, after: State): Partial<Progress> {
  const verified = { ...before.verified };
  for (const { slot, build } of slotOrders(pass)) {
    if (!build || !find(after, slot, build.number)?.seal) continue;
    const record = recordOf(after, slot);
    const opened = outcome.moved !== undefined || record?.switching?.to === build.number;
    if (
      build.mode === "create" ||
      build.mode === "finish" ||
      (opened && build.mode !== "same" && build.mode !== "replay")
    )
      verified[slot] = build.number;
  }
  if (isSwitch(pass))
    return { verified, repeating: !outcome.moved, applied: outcome.moved || before.applied !== "no" ? "partly" : "no" };
  if (pass.drops) return { verified, applied: "partly" };
  if (outcome.failures.length > 0 || outcome.again)
    return { verified, applied: before.applied === "no" ? "no" : "partly" };
  return { verified, applied: "fully", candidatesStale: pass.remove.length > 0 };
}

function afterFailedSettle(
  progress: Progress,
  { purpose, check, courtesy }: Pick<Pass, "purpose" | "check" | "courtesy">,
  failures: Failure[],
): Progress {
  const giveUp = (...what: Progress["gaveUp"]): Progress => ({ ...progress, gaveUp: [...progress.gaveUp, ...what] });
  const isUnwinding = progress.failures.length > 0;
  // While a reader may be somewhere that the state does not show, no way back can be trusted.
  if (purpose === "repeat" && progress.switchUnconfirmed) return failed(giveUp("back"), failures, "all");
  if (purpose === "repeat") {
    const unfit = among(failures, "verify", "takeOver").flatMap(({ subject }) => subject ?? []);
    return { ...giveUp("repeat"), replan: unfit.length > 0, rejected: [...progress.rejected, ...unfit] };
  }
  // Deleting an old copy later could detach the very server that readers had been moved to.
  if (purpose === "sweep") return failed(giveUp("back", "rollback"), failures, "all");
  // Going back or tidying up before a deployment is a courtesy: the forward pass puts the same things right.
  if (purpose === "back" && !isUnwinding) return giveUp("retreat");
  if (purpose === "tidy" && check?.length && among(failures, "delete").length === 0)
    return failed(giveUp("back", "tidy"), failures, "all");
  if (purpose === "tidy" && courtesy) return giveUp("tidy");
  return failed(giveUp(purpose), failures, purpose === "tidy" ? progress.halted : "all");
}

/** The candidates that were being switched to, and that the failures count against. */
function blame(unit: UnitOrder, failures: Failure[], after: State): GenerationId[] {
  return unit.slots.flatMap(({ slot, serve, trial, switches }) => {
    const number = trial ?? serve;
    const record = recordOf(after, slot);
    if (!switches || number === undefined || number === record?.live || record?.switching?.to !== number) return [];
    const id = idOf(slot, number);
    const hasPast = record.live !== undefined || record.member !== undefined;
    const accuses = (failure: Failure): boolean =>
      failure.subject === id ||
      failure.subject === unit.name ||
      (hasPast && failure.phase === "switch" && (failure.unit ?? unit.name) === unit.name);
    return failures.some(accuses) ? [id] : [];
  });
}
