import type { Json } from "../data";
import type { ForcedRebuild, UnitGoal } from "../goal";
import type { Source } from "../origin";
import type { Baseline, Seal } from "../records";
import type { Checkpoint } from "../stack/checkpoint";
import type { Exchange } from "../stack/update";
import type { Generation, GenerationId, State } from "../state";

/** What a plan is asked for. */
export interface PlanRequest {
  params: Record<string, Json>;
  forced: Map<GenerationId, ForcedRebuild>;
  /** See `Goal.deleteData`. Only a plan that is to be applied has it, and is refused if it would delete other data. */
  deleteData?: string[] | undefined;
  /** The names, as `gen.name`, of the generations that a person has said are stopped. */
  assumeStopped?: string[] | undefined;
  /** The generations that `retry` goes on with, and those that `promote` makes live. */
  retry?: GenerationId[] | undefined;
  promote?: GenerationId[] | undefined;
  /** New generations wait for `promote`. */
  defers?: boolean | undefined;
  /** The URNs, patterns or names of the only plain resources that may change. */
  target?: string[] | undefined;
  /** Runs health checks, to put unhealthy members first. */
  probes: boolean;
  /** Refuses changes that no trigger asked for. */
  onlyTriggered?: boolean | undefined;
  /** `maxAge` is no reason. */
  ageless?: boolean | undefined;
  /** Generations that are replaced if they still fail their checks. */
  suspects?: GenerationId[] | undefined;
  /** In a run of the watcher. */
  watcher?:
    | {
        /** The commit that the program counts as, and whether it is a clean checkout of one that has been deployed. */
        source: Source | undefined;
        isDeployed: boolean;
        /** The units that it heals. Changes that these do not need are left aside, and not refused. */
        heals: string[];
      }
    | undefined;
  /** Asks what the program alone would change, were it to read `baseline`. The `candidates` of `unsettled` units are unknown. */
  pinned?: { baseline: Baseline; unsettled: string[] } | undefined;
  /** Present if the whole stack has been read from the cloud: the checkpoint as it was before that. */
  beforeRefresh?: Checkpoint | undefined;
  /** That refresh was not stored, so the preview must make its own. */
  refreshesItself?: boolean | undefined;
}

/** What a preview of the program found. Each unit was built as a generation that it already has. */
export interface Preview extends Exchange {
  units: UnitGoal[];
  /** The state, with renames applied. */
  state: State;
  /** By unit: the plain resources that read it, in the program or in the stack. */
  readers: Map<string, Set<string>>;
  /** The URNs of the stores that are not scratch space, in units that are replaced as a whole. */
  storesAtRisk: string[];
  warnings: string[];
  /** Each slot's build, and the generation that it was built as. */
  builds: { slot: string; type: string; seal: Seal; compared: Generation | undefined }[];
  /** By `gen.name`: the fields that `build` now returns and a generation was sealed without, where its values are known. */
  addedOutputs: Map<string, Record<string, Json>>;
  /** The date that ages were measured at. */
  now: number;
  /** The stack's outputs as the program declared them, and its configuration. Only a plan's review reads these. */
  outputs?: Record<string, Json> | undefined;
  config?: Record<string, string> | undefined;
}
