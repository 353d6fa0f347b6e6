import { promisify } from "node:util";
import * as grpc from "@grpc/grpc-js";

export interface Served {
  port: number;
  stop(): void;
}

/** A method whose `gone` aborts when its caller dies, and whose error becomes the call's. */
export function unary<In, Out>(
  answer: (message: In, gone: AbortSignal) => Out | Promise<Out>,
): grpc.handleUnaryCall<In, Out> {
  return async (call, done) => {
    const caller = new AbortController();
    call.once("cancelled", () => caller.abort());
    try {
      done(null, await answer(call.request, caller.signal));
    } catch (error) {
      done({ code: grpc.status.UNKNOWN, details: (error as Error).message });
    }
  };
}

/** Serves one of Pulumi's plugin protocols on loopback. */
export async function serve(
  service: grpc.ServiceDefinition,
  methods: grpc.UntypedServiceImplementation,
): Promise<Served> {
  const server = new grpc.Server({ "grpc.max_receive_message_length": -1 });
  server.addService(service, methods);
  const port = await promisify(server.bindAsync.bind(server))("127.0.0.1:0", grpc.ServerCredentials.createInsecure());
  return { port, stop: () => server.forceShutdown() };
}
