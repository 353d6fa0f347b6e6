// One `pulumi up` or `pulumi preview`, with this process as its language host.
import { promisify } from "node:util";
import * as grpc from "@grpc/grpc-js";
import { ChangeoverError } from "../core/errors";
import { type Command, type Exit, startPulumi, type Workspace } from "./cli";
import type { EngineEvent } from "./engine-events";
import { Monitor } from "./monitor";
import { channelOptions, LanguageRuntimeService, language, PluginInfo } from "./sdk";

export interface UpdateOptions {
  /** The command and its flags. */
  args: string[];
  onEvent?: ((event: EngineEvent) => void) | undefined;
}

export class Update {
  hasEnded = false;
  /** The engine's other service, for logs. With --client, its address comes as the first argument. */
  readonly engine: Monitor;

  private constructor(
    readonly command: Command,
    readonly request: language.RunRequest,
    readonly monitor: Monitor,
    /** The host's server, on which more services can be offered to the program. */
    readonly server: grpc.Server,
    readonly address: string,
    private readonly answer: grpc.sendUnaryData<language.RunResponse>,
  ) {
    this.engine = new Monitor(request.getArgsList()[0] ?? "");
  }

  /** Resolves once the engine holds the stack's lock and asks for the program. */
  static async start(workspace: Workspace, { args, onEvent }: UpdateOptions): Promise<Update> {
    const server = new grpc.Server(channelOptions);
    const asked = new Promise<[language.RunRequest, grpc.sendUnaryData<language.RunResponse>]>((resolve) => {
      const handlers: Record<string, grpc.handleUnaryCall<language.RunRequest, unknown>> = {
        // The engine loads each provider, and downloads it if it must, when a resource first names it.
        getRequiredPlugins: (_, answer) => answer(null, new language.GetRequiredPluginsResponse()),
        getPluginInfo: (_, answer) => answer(null, new PluginInfo().setVersion("1.0.0")),
        run: ({ request }, answer) => resolve([request, answer]),
      };
      server.addService(LanguageRuntimeService, handlers);
    });
    const port = await promisify(server.bindAsync.bind(server))("127.0.0.1:0", grpc.ServerCredentials.createInsecure());
    const address = `127.0.0.1:${port}`;
    try {
      const command = startPulumi(workspace, [...args, `--client=${address}`], onEvent);
      const early = command.exit.then(({ error }) =>
        Promise.reject(
          error ??
            new ChangeoverError("Pulumi ended without asking for the program.", {
              code: "backend-failed",
              exitCode: 1,
            }),
        ),
      );
      const [request, answer] = await Promise.race([asked, early]);
      return new Update(command, request, new Monitor(request.getMonitorAddress()), server, address, answer);
    } catch (error) {
      server.forceShutdown();
      throw error;
    }
  }

  /** With `succeeded`, the engine deletes what was not registered. Without, it deletes nothing. */
  end(succeeded: boolean): Promise<Exit> {
    if (!this.hasEnded) this.answer(null, new language.RunResponse().setBail(!succeeded));
    this.hasEnded = true;
    return this.command.exit;
  }

  /** Ends the update if it has not ended, and stops serving the program. */
  async finish(succeeded: boolean): Promise<Exit> {
    try {
      return await this.end(succeeded);
    } finally {
      this.monitor.close();
      this.engine.close();
      this.server.forceShutdown();
    }
  }
}
