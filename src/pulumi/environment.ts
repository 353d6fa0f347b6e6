// The CLI sets the variables of a stack's ESC environments in its own process, and its language host inherits them.
// Here the program is not the CLI's child, so the CLI is asked to start a small plugin, which reports what it inherited.
import { rmSync } from "node:fs";
import { createServer } from "node:net";
import * as path from "node:path";
import { json } from "node:stream/consumers";
import { status } from "@grpc/grpc-js";
import { scratchFolder } from "../system/scratch";
import type { Workspace } from "./cli";
import { Monitor } from "./monitor";
import { serve } from "./proxy";
import { LoaderService, loader, ResourceProviderService } from "./sdk";
import type { Update } from "./update";

type Variables = Record<string, string>;

const pluginFolder = path.join(__dirname, "../../plugin");

/** What changeover, Pulumi and the shell set for a plugin. */
const notFromEnvironments =
  /^(CHANGEOVER_(NODE|REPORT_TO|MARK)|PULUMI_(DEBUG_COMMANDS|SKIP_UPDATE_CHECK|API|ACCESS_TOKEN|CONFIG|ORGANIZATION|PROJECT|STACK|ROOT_DIRECTORY|PROGRAM_DIRECTORY)|PWD|OLDPWD|SHLVL|_)$/;

export class EnvironmentReport {
  /** The workspace in which to start the update. */
  readonly workspace: Workspace;
  private readonly folder = scratchFolder();
  private reported: Promise<unknown> | undefined;
  private port = "";
  private readonly server = createServer({ allowHalfOpen: true }, (socket) => {
    socket.on("error", () => {}).write(`${this.port}\n`);
    this.reported = json(socket).catch(() => undefined);
  });

  constructor(workspace: Workspace) {
    const socket = path.join(this.folder, "report");
    this.server.on("error", () => {}).listen(socket);
    const PATH = [workspace.env.PATH, pluginFolder].join(path.delimiter);
    const env = { ...workspace.env, PATH, CHANGEOVER_NODE: process.execPath, CHANGEOVER_REPORT_TO: socket };
    this.workspace = { ...workspace, env };
  }

  /** The variables that the CLI has added or changed, or nothing if it cannot be asked. */
  async read({ request, server, address }: Update): Promise<Variables | undefined> {
    if (!request.getLoaderTarget()) return undefined;
    this.port = address.slice(address.lastIndexOf(":") + 1);
    // Pulumi reports a plugin that does not answer these as one that has crashed.
    serve(server, ResourceProviderService, async (name) => {
      if (name === "getPluginInfo" || name === "cancel") return Buffer.alloc(0);
      throw { code: status.UNIMPLEMENTED };
    });
    const client = new Monitor(request.getLoaderTarget());
    // If the plugin is not found, Pulumi must not look for one of that name on the web.
    const wanted = new loader.GetSchemaRequest().setPackage("changeover").setDownloadUrl("file:///dev/null");
    // The plugin has no schema, so the call always fails.
    await client.call(LoaderService.getSchema.path, wanted.serializeBinary()).catch(() => {});
    client.close();
    const inherited = (await this.reported) as Variables | undefined;
    const isNew = ([name, value]: [string, string]): boolean =>
      this.workspace.env[name] !== value && !notFromEnvironments.test(name);
    return inherited && Object.fromEntries(Object.entries(inherited).filter(isNew));
  }

  close(): void {
    this.server.close();
    rmSync(this.folder, { recursive: true, force: true });
  }
}
