// Serves one of the engine's gRPC services to the program, with the messages left as bytes.
import type * as grpc from "@grpc/grpc-js";
import { mapValues } from "../core/data";

export type Handler = (name: string, path: string, request: Buffer, metadata: grpc.Metadata) => Promise<Uint8Array>;

const bytes = (buffer: Uint8Array): Buffer => Buffer.from(buffer);
const raw = {
  requestSerialize: bytes,
  requestDeserialize: bytes,
  responseSerialize: bytes,
  responseDeserialize: bytes,
};

export function serve(server: grpc.Server, service: object, handle: Handler): void {
  const methods = { ...service } as Record<string, grpc.MethodDefinition<unknown, unknown>>;
  server.addService(
    mapValues(methods, (method) => ({ ...method, ...raw })),
    mapValues(
      methods,
      ({ path }, name): grpc.handleUnaryCall<Buffer, Uint8Array> =>
        ({ request, metadata }, answer) =>
          void handle(name, path, request, metadata).then((response) => answer(null, response), answer),
    ),
  );
}
