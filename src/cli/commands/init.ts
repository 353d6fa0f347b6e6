import { resolve } from "node:path";
import { Option } from "commander";
import * as library from "../../run";
import { command } from "../command";

export function addInit(): void {
  command("init [folder]", "write a working project", async (terminal, folder?: string) => {
    const { cwd = ".", name, template } = terminal.flags;
    const result = await library.init({ cwd: resolve(cwd, folder ?? "."), name, template });
    terminal.show("init", result, () => [
      `Wrote ${result.files.join(", ")}.`,
      ...(result.localBackend
        ? ["Pulumi has no login, so the state is kept in .pulumi-state/. Back that folder up."]
        : []),
      "",
      "Next:",
      ...result.next.map((line) => `  ${line}`),
    ]);
    return 0;
  })
    .option("-n, --name <name>", "the project's name; by default the folder's")
    .addOption(
      new Option("--template <name>", "what the project deploys")
        .choices(["local", "digitalocean", "aws", "hetzner", "linode", "dns"])
        .default("local"),
    );
}
