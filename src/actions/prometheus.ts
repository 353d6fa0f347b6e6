import { setTimeout as sleep } from "node:timers/promises";
import * as z from "zod/mini";
import { type Duration, parseDuration } from "../core/duration";
import { ChangeoverError, messageOf } from "../core/errors";
import type { Action, ActionContext, Inputs } from "../steps/action";
import { duration, fields, filled, isPending, whole } from "./arguments";
import { builtIn } from "./built-in";
import { get, type RequestOptions, requestRules, shown, webAddress, withoutLogin } from "./request";
import { unixText } from "./script";
import { excerpt } from "./tail";

export interface PrometheusQuery extends RequestOptions {
  /** The server, as in "http://prometheus:9090". */
  url: string;
  /** PromQL that gives one number. */
  query: string;
  /** The least value that passes. Give `min`, `max` or both. */
  min?: number;
  /** The greatest value that passes. */
  max?: number;
  /** How long to watch. Without it, there is one sample. */
  window?: Duration;
  /** The time between samples. Defaults to a tenth of the window. */
  interval?: Duration;
  /** How many samples must pass. Defaults to more than half. */
  minPassing?: number;
  /** How many samples may be out of bounds. Defaults to 0. */
  maxFailing?: number;
  /** What an empty result or NaN counts as. The default, "skip", is neither a pass nor a failure. */
  noData?: "skip" | "fail" | "pass";
}

/** How many samples had each outcome, and the last value. */
export interface PrometheusResult {
  passed: number;
  failed: number;
  noData: number;
  errors: number;
  value: number | null;
}

interface Sample {
  outcome: "passed" | "failed" | "noData" | "errors";
  seen: string;
  value?: number;
  /** How many series the query gave. Absent after an error. */
  series?: number;
}

/** The check failed through a fault of Prometheus, so healing does not take it for one of the server. */
class Unmeasured extends Error {
  readonly inconclusive = true;
}

/** An answer that lacks some of the data. It may lack just what would have failed, so no other sample makes up for it. */
class PartialAnswer extends Unmeasured {}

const bound = z.number("a number");
const shape = fields(
  { url: webAddress, query: filled },
  {
    min: bound,
    max: bound,
    window: duration,
    interval: duration,
    minPassing: whole(1),
    maxFailing: whole(0),
    noData: z.enum(["skip", "fail", "pass"], '"skip", "fail" or "pass"'),
    ...requestRules,
  },
);

const check = builtIn<{ options: PrometheusQuery }, PrometheusResult>("prometheus.query", {
  rules: { options: shape },
  checkTogether: ({ options }) => isPending(options) || checkSense(options),
  fingerprint: ({ options: { url, query, min, max } }) => ({ url: withoutLogin(url), query, min, max }),
  async run({ options }, context) {
    const { samples, interval, needed } = schedule(options);
    const result: PrometheusResult = { passed: 0, failed: 0, noData: 0, errors: 0, value: null };
    const began = performance.now();
    let hadSeries = false;
    for (let taken = 1; taken <= samples; taken++) {
      await sleep(Math.max(0, began + (taken - 1) * interval - performance.now()), null, { signal: context.signal });
      const { outcome, seen, value, series } = await sample(options, context);
      result[outcome]++;
      result.value = value ?? result.value;
      context.log(`Sample ${taken} of ${samples}: ${seen}\n`);
      context.progress(`sample ${taken} of ${samples}: ${seen}`);
      const tally = `Of ${taken} taken, ${result.passed} passed, ${result.failed} failed, ${result.noData} had no data and ${result.errors} could not be measured.`;
      if (result.failed > (options.maxFailing ?? 0)) throw new Error(`The query gave ${seen}. ${tally}`);
      const Fault = outcome === "errors" ? Unmeasured : Error;
      if (result.passed + samples - taken < needed) {
        throw new Fault(`${needed} of ${samples} samples must pass. ${tally} The last gave ${seen}`);
      }
      // A server that dies in mid-window leaves good samples behind it, and then none.
      const isBlind = outcome === "noData" || outcome === "errors" || (hadSeries && series === 0);
      if (taken === samples && isBlind)
        throw new Fault(`The samples stopped before the window's end. ${tally} The last gave ${seen}`);
      hadSeries ||= series === 1;
    }
    return result;
  },
});

/** A sample at each end of the window, and evenly between. */
function schedule(options: PrometheusQuery): { samples: number; interval: number; needed: number } {
  const window = options.window ? parseDuration(options.window, "window") : 0;
  const gaps = window && (options.interval ? Math.ceil(window / parseDuration(options.interval, "interval")) : 10);
  const samples = gaps + 1;
  return { samples, interval: gaps && window / gaps, needed: options.minPassing ?? Math.floor(samples / 2) + 1 };
}

function checkSense(options: PrometheusQuery): void {
  const refuse = (problem: string, fix: string): never => {
    throw new ChangeoverError(`prometheus.query ${problem}.`, { fix });
  };
  const { min, max, window, interval, minPassing } = options;
  if (min == null && max == null) refuse("has no threshold", "Give min, max or both.");
  if (typeof min === "number" && typeof max === "number" && min > max) refuse("has min above max", "Swap them.");
  if (interval && !window) refuse("has an interval but no window", 'Say how long to watch, as in window: "5m".');
  if ([window, interval, minPassing].some(isPending)) return;
  const { samples, needed } = schedule(options);
  if (needed > samples) {
    refuse(`needs ${needed} passing samples, but takes only ${samples}`, "Lengthen window, or lower minPassing.");
  }
}

async function sample(options: PrometheusQuery, context: ActionContext): Promise<Sample> {
  let values: string[];
  try {
    values = await ask(options, context);
  } catch (error) {
    if (ChangeoverError.is(error) || error instanceof PartialAnswer || context.signal.aborted) throw error;
    return { outcome: "errors", seen: `an error: ${messageOf(error)}` };
  }
  return { ...judged(values, options), series: values.length };
}

function judged(values: string[], options: PrometheusQuery): Sample {
  if (values.length > 1) {
    // Never a pass, whatever noData says: one of them may be out of bounds.
    const seen = `no data (${values.length} series: reduce them to one, as with max(…))`;
    return { outcome: options.noData === "fail" ? "failed" : "noData", seen };
  }
  const value = Number(values[0]?.replace("Inf", "Infinity"));
  if (Number.isNaN(value)) {
    const outcome = ({ skip: "noData", fail: "failed", pass: "passed" } as const)[options.noData ?? "skip"];
    return { outcome, seen: `no data (${values.length === 0 ? "no series" : "NaN"})` };
  }
  if (value < (options.min ?? -Infinity)) return { outcome: "failed", seen: `${value}, below ${options.min}`, value };
  if (value > (options.max ?? Infinity)) return { outcome: "failed", seen: `${value}, above ${options.max}`, value };
  return { outcome: "passed", seen: String(value), ...(Number.isFinite(value) && { value }) };
}

const answerSchema = z.object({
  status: z.string(),
  errorType: z.nullish(z.string()),
  error: z.nullish(z.string()),
  warnings: z.nullish(z.array(z.string())),
  /** VictoriaMetrics says this where Prometheus and Thanos give a warning. */
  isPartial: z.nullish(z.boolean()),
  data: z.nullish(z.object({ resultType: z.string(), result: z.unknown() })),
});

const point = z.tuple([z.unknown(), z.string().check(z.regex(/^([+-]?(Inf|[\d.]+(e[+-]?\d+)?)|NaN)$/i))]);
const vector = z.nullable(z.array(z.object({ value: point })));

/** The value of each series that an instant query returns. */
async function ask(options: PrometheusQuery, context: ActionContext): Promise<string[]> {
  const url = new URL(options.url);
  url.pathname = `${url.pathname.replace(/(\/api\/v1(\/query)?)?\/*$/, "")}/api/v1/query`;
  url.searchParams.set("query", unixText(options.query).trim());
  const { status, body } = await get(url, options, context);
  const answer = parse(body);
  if (answer?.errorType === "bad_data") {
    throw new ChangeoverError(`Prometheus cannot read the query: ${excerpt(answer.error ?? "")}`, {
      fix: "Correct it.",
    });
  }
  if (answer?.status !== "success" || !answer.data) {
    throw new Error(`${shown(url, options)} answered ${status}: ${excerpt(answer?.error ?? body)}`);
  }
  // Prometheus 2 lists its hints on style, such as a counter's name, among the warnings.
  const warnings = (answer.warnings ?? []).filter((warning) => !warning.startsWith("PromQL info:"));
  if (warnings.length > 0 || answer.isPartial)
    throw new PartialAnswer(
      `${shown(url, options)} gave only a partial answer. ${excerpt(warnings.join("; "))}`.trim(),
    );
  const { resultType, result } = answer.data;
  if (resultType !== "scalar" && resultType !== "vector") {
    throw new ChangeoverError(`The query gives a ${resultType}, not a number.`, {
      fix: "Reduce a range to a number, as with rate(…) or max_over_time(…).",
    });
  }
  const series = vector.safeParse(resultType === "scalar" ? [{ value: result }] : result);
  if (!series.success) throw new Error(`The answer holds no plain number: ${excerpt(JSON.stringify(result ?? null))}`);
  return (series.data ?? []).map(({ value }) => value[1]);
}

function parse(body: string): z.infer<typeof answerSchema> | undefined {
  try {
    return answerSchema.parse(JSON.parse(body));
  } catch {
    return undefined;
  }
}

/** Checks on metrics. */
export const prometheus = {
  /** Samples a query over a window, and passes if enough samples are within bounds and none is outside them. */
  query(options: Inputs<PrometheusQuery>): Action<PrometheusResult> {
    return check({ options });
  },
};
