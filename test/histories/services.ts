// The fake cloud's other services: the machines that steps reach, and a key store.
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import type { Cloud } from "../simulation/model/cloud";
import type { Guard } from "./provider";

/**
 * The key store speaks Vault's transit protocol, and wraps nothing. A passphrase would cost every start of Pulumi a
 * million rounds of hashing.
 */
export async function serveHttp(cloud: Cloud, guard: Guard) {
  const server = createServer(async (request, response) => {
    const body = (await json(request).catch(() => undefined)) as never as Record<string, string> | undefined;
    if (!body) return response.destroy();
    if (request.url === "/step") response.statusCode = (await guard(() => cloud.step(body as never))) ? 200 : 500;
    return response.end(JSON.stringify({ data: { ciphertext: body.plaintext, plaintext: body.ciphertext } }));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    url: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    close: () => server.close().closeAllConnections(),
  };
}
