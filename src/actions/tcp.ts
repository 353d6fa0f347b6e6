import { connect } from "node:net";
import { type Duration, formatDuration, parseDuration } from "../core/duration";
import type { Action, Inputs } from "../steps/action";
import { address, bare, duration, fields, host, optional, port } from "./arguments";
import { builtIn } from "./built-in";
import { until } from "./process";
import { networkProblem } from "./request";

export interface TcpConnectOptions {
  /** The limit for one try. Defaults to "10s". */
  connectTimeout?: Duration;
}

const check = builtIn<{ host: string; port: number; options?: TcpConnectOptions }, void>("tcp.connect", {
  rules: { host, port, options: optional(fields({}, { connectTimeout: duration })) },
  fingerprint: ({ host, port }) => ({ host, port }),
  async run({ host, port, options }, context) {
    const limit = parseDuration(options?.connectTimeout ?? "10s", "connectTimeout");
    const place = address(host, port);
    const socket = connect({ host: bare(host), port, timeout: limit });
    const connected = new Promise<void>((resolve, reject) => {
      socket.on("connect", resolve).on("error", (error) => reject(new Error(networkProblem(error, host, port))));
      socket.on("timeout", () => reject(new Error(`${place} did not answer in ${formatDuration(limit)}.`)));
    });
    await until(context.signal, connected).finally(() => socket.destroy());
    context.log(`${place} accepts connections.\n`);
  },
});

/** Checks over TCP. */
export const tcp = {
  /** Passes if the port accepts a connection. */
  connect(host: Inputs<string>, port: Inputs<number>, options?: Inputs<TcpConnectOptions>): Action<void> {
    return check({ host, port, options });
  },
};
