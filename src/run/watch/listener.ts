// The watcher's HTTP server, for webhooks and for its health.
import { once } from "node:events";
import { createServer, type IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";
import { address, bare } from "../../actions/arguments";
import { ChangeoverError, messageOf } from "../../core/errors";

export type Answer = [status: number, text: string];

export interface Listener {
  url: string;
  close(): Promise<void>;
}

export async function listen(
  where: string,
  answer: (request: IncomingMessage, path: string) => Promise<Answer>,
): Promise<Listener> {
  const [, host = "127.0.0.1", port] = /^(?:([\w.-]+|\[[\da-f:.]+\]):)?(\d{1,5})$/i.exec(where) ?? [];
  const fix = 'Give a free port, or an address of this machine and a port: "8484", "0.0.0.0:8484".';
  const limits = { requestTimeout: 30_000, headersTimeout: 10_000, connectionsCheckingInterval: 5000 };
  const server = createServer(limits, async (request, response) => {
    const [status, text] = await answer(request, request.url?.split("?")[0] ?? "").catch(
      (): Answer => [503, "The delivery could not be stored. Send it again."],
    );
    response.writeHead(status, { "content-type": "text/plain" }).end(`${text}\n`);
  });
  server.maxConnections = 1024;
  try {
    if (port === undefined) throw new Error("It is not an address.");
    await once(server.listen(Number(port), bare(host)), "listening");
  } catch (error) {
    throw new ChangeoverError(`The watcher cannot listen on ${JSON.stringify(where)}. ${messageOf(error)}`, { fix });
  }
  const bound = server.address() as AddressInfo;
  return {
    url: `http://${address(bound.address, bound.port)}`,
    async close(): Promise<void> {
      const closed = once(server.close(), "close");
      server.closeAllConnections();
      await closed;
    },
  };
}
