import { InvalidArgumentError } from "commander";
import * as library from "../../run";
import { collect, command, positive } from "../command";
import { drawDrill, drawDrillPlan } from "../draw-drill";

function setting(text: string, earlier: Record<string, string> = {}): Record<string, string> {
  const [, key, value = ""] = /^([^=]+)=(.*)$/s.exec(text) ?? [];
  if (!key) throw new InvalidArgumentError("Write it as key=value.");
  return { ...earlier, [key]: value };
}

export function addDrill(): void {
  const description = "try releases, a kill and a rollback on a throwaway stack";
  command("drill [unit...]", description, async (terminal, units: string[]) => {
    const ask = terminal.question();
    const result = await library.drill({
      ...terminal.options,
      units,
      approve(plan): Promise<boolean> {
        terminal.show("drillPlan", plan, (shown) => drawDrillPlan(shown, terminal.colors));
        return ask("Run this drill?");
      },
    });
    terminal.close();
    terminal.show("drill", result, (shown) => drawDrill(shown, terminal.colors));
    return result.exitCode;
  })
    .option("-s, --stack <name>", "copy this stack's settings; by default the selected one's")
    .option("--url <url>", "what to poll: an output's name, or a URL with {outputs} in it")
    .option("-c, --config <key=value>", "a setting that differs from the stack's", setting)
    .option("--allow <name>", "let this resource or step use what the drill has not made", collect)
    .option("--interval <time>", "the time between requests; 50ms by default")
    .option("--max-gap <time>", "pass though requests fail, if no gap is longer")
    .option("--policy-pack <folder>", "check the drill's updates with this policy pack", collect)
    .option("--policy-pack-config <file>", "the configuration of the policy pack in the same position", collect)
    .option("-p, --parallel <n>", "the most resource operations at once", positive)
    .option("--wait-for-lock <time>", "wait this long for the account's one update")
    .option("-y, --yes", "do not ask");
}
