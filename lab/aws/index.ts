// AWS for one cloud: moto as the API, an endpoint in front of it that keeps the lab in step, and the provider's plugin.
import { once } from "node:events";
import { writeFile } from "node:fs/promises";
import { createServer, type IncomingMessage, request } from "node:http";
import type { AddressInfo } from "node:net";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import type { Api } from "../cloud/api.js";
import type { Network } from "../cloud/network.js";
import { folders, Queue, startDaemon, stopDaemon } from "../system.js";
import { Follower, type Inventory } from "./follower.js";

export interface Aws {
  /** The variables that lead AWS clients to this cloud, and nowhere else. */
  env: Record<string, string>;
  /** Calls EC2 behind Pulumi's back, and gives the XML of its answer. Throws if it refuses. */
  ec2(action: string, parameters?: Record<string, string>): Promise<string>;
  stop(): Promise<void>;
}

const region = "us-east-1";
const accessKey = "lab-access-key";

async function startMoto(network: Network): Promise<{ url: string; stop(): Promise<void> }> {
  const { repository, tools } = folders();
  const source = join(repository, "lab/aws");
  const python = [join(tools, "aws/bin/python"), "-I", join(source, "ec2.py"), network.firstForeignAddress];
  const listening = /^port (\d+)\n/m;
  const daemon = await startDaemon(["env", `MOTO_AMIS_PATH=${join(source, "images.json")}`, ...python], listening);
  return { url: `http://127.0.0.1:${listening.exec(daemon.output)?.[1]}`, stop: () => stopDaemon(daemon) };
}

export async function startAws(api: Api, network: Network): Promise<Aws> {
  const plugin = `#!/bin/sh\nexec node "$LAB_REPOSITORY/build/lab/aws/plugin.js" "$@"\n`;
  await writeFile(join(network.folder, "bin/pulumi-resource-aws"), plugin, { mode: 0o755 });
  const moto = await startMoto(network);
  const follower = new Follower(api, network);
  const calls = new Queue();

  /** A caller gets moto's answer only once the lab has followed, so what the API says is always so. */
  const relay = async ({ method, url, headers }: IncomingMessage, body: Buffer): Promise<[IncomingMessage, Buffer]> => {
    const sent = request(moto.url, { method, path: url, headers, agent: false }).end(body);
    const [answer] = await once(sent, "response");
    const text = await buffer(answer);
    await follower.follow((await (await fetch(`${moto.url}/lab`)).json()) as Inventory);
    return [answer, text];
  };
  const server = createServer(async (incoming, response) => {
    try {
      const body = await buffer(incoming);
      const [{ statusCode = 500, headers }, text] = await calls.add(() => relay(incoming, body));
      response.writeHead(statusCode, headers).end(text);
    } catch (error) {
      // A client would retry a status of 500 for minutes.
      const message = String(error).replace(/[<&]/g, " ");
      response
        .writeHead(400)
        .end(`<Response><Errors><Error><Code>LabError</Code><Message>${message}</Message></Error></Errors></Response>`);
    }
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const endpoint = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;

  return {
    env: {
      AWS_ENDPOINT_URL: endpoint,
      AWS_EC2_METADATA_DISABLED: "true",
      AWS_ACCESS_KEY_ID: accessKey,
      AWS_SECRET_ACCESS_KEY: "lab-secret-key",
      AWS_REGION: region,
    },
    async ec2(action, parameters): Promise<string> {
      const answer = await fetch(endpoint, {
        method: "POST",
        // moto reads the service and the region from this header, and checks no signature.
        headers: { authorization: `AWS4-HMAC-SHA256 Credential=${accessKey}/20250101/${region}/ec2/aws4_request` },
        body: new URLSearchParams({ Action: action, Version: "2016-11-15", ...parameters }),
      });
      if (!answer.ok) throw new Error(`EC2 refused ${action}: ${await answer.text()}`);
      return answer.text();
    },
    async stop(): Promise<void> {
      server.close().closeAllConnections();
      await moto.stop();
    },
  };
}
