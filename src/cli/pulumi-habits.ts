// What does the job of each of Pulumi's commands and flags that changeover does not have.
import { wrapped } from "./draw";

/** Keys are lists of names. */
function byName(table: Record<string, string>): Map<string, string> {
  return new Map(Object.entries(table).flatMap(([names, advice]) => names.split(" ").map((name) => [name, advice])));
}

const asAlways = "`pulumi NAME` works as always: changeover uses an ordinary stack.";

const commands = byName({
  "about api config console convert delivery deployment do env insights install login logout neo org package plugin policy project schema stack template whoami":
    asAlways,
  state: "`pulumi state` works as always. Use it only on resources outside units.",
  import: "`pulumi import` works as always. To move an existing server into a unit, give that `adopt: true`.",
  new: "`changeover init` writes a project.",
  update: "Use `changeover up`.",
  pre: "Use `changeover preview`.",
  "down dn": "Use `changeover destroy`.",
  refresh: "`changeover up --refresh` reads the cloud and then applies. `changeover check` only reports drift.",
  cancel: "Ctrl-C stops a run. `changeover unlock` removes the locks of one that has died.",
  version: "`changeover --version` prints it.",
  "gen-completion completion": "changeover has no completion script. `changeover --help` lists its commands.",
});

const targeted = "`changeover up --target URN` updates only that resource, if it is outside all units.";

const flags = byName({
  "--save-plan": "`changeover preview --out FILE` saves a plan, and `changeover up --plan FILE` applies it.",
  "--plan --out --strict":
    "Every run does only what its plan showed. `changeover preview --out FILE` saves a plan, and `changeover up --plan FILE` applies it.",
  "--replace --target-replace":
    "`changeover replace UNIT` builds a new generation. For a resource outside units, change its `replacementTrigger`.",
  "-t --target": `${targeted} To delete a resource, take it out of the program.`,
  "--target-dependents": `${targeted} Give it once for each resource.`,
  "-x --exclude --exclude-dependents": `${targeted} To leave a property alone, list it in \`ignoreChanges\`.`,
  "--exclude-protected --ignore-protect":
    "Protection always holds. `pulumi state unprotect URN` releases a resource, and `retainOnDelete` keeps one in the cloud.",
  "--continue-on-error":
    "A failure already stops only the units that are linked to it. `changeover up` goes on from there.",
  "-f --skip-preview": "The plan decides what is rebuilt, so it is always made. `--yes` skips the question.",
  "--preview-only": "`changeover preview` shows what `up` would do. `destroy` shows its plan, and asks before it acts.",
  "--expect-no-changes": "`changeover preview --expect-no-changes` exits 1 if the plan has changes.",
  "-r --refresh": "`changeover up --refresh` reads the cloud first. The flag takes no value: leave it out for false.",
  "-m --message": "`changeover up --message TEXT` puts a note in the history.",
  "-y --yes": "This command asks nothing.",
  "-c --config --config-path": "`changeover up` and `preview` take it. `pulumi config set` works as always.",
  "--diff --show-full-output": "`changeover preview --diff` shows old and new values.",
  "--show-config": "`pulumi config` lists it.",
  "--show-secrets": "Secrets are always masked. `pulumi stack output --show-secrets` shows those among the outputs.",
  "--urns --show-sames --show-reads --show-replacement-steps":
    "`--json` gives the URN of each change, and `pulumi stack --show-urns` lists every resource.",
  "--show-policy-exceptions --show-policy-remediations":
    "A run prints what its policy packs report. Give one with `--policy-pack FOLDER`.",
  "--suppress-outputs": "Make an output secret, with `pulumi.secret`, to keep it out of the result.",
  "--suppress-progress --suppress-permalink -e --emoji":
    "`--non-interactive` prints plain lines, and `--json` prints events.",
  "--secrets-provider":
    "`pulumi stack init NAME --secrets-provider …` chooses it, and `pulumi stack change-secrets-provider` changes it.",
  "--run-program": "changeover runs the program whenever it needs today's credentials or a hook.",
  "--import-file": "Declare the resource with the option `import`, or use `pulumi import`.",
  "--clear-pending-creates --skip-pending-creates --import-pending-creates":
    "`changeover status` names each create that was cut short. `pulumi refresh` takes this flag.",
  "--override-env":
    "Change the `environment` in the stack's settings, or name other settings with `--config-file FILE`.",
  "--skip-config-validation": "Correct the value, or its declaration in Pulumi.yaml.",
  "--skip-plugin-pre-install": "A provider is installed only when a resource first needs it.",
  "--disable-integrity-checking": "Mend the state first, with `pulumi state repair`.",
  "--attach-debugger": "Put `nodeargs: --inspect-brk` among the runtime options in Pulumi.yaml.",
  "-Q --fully-qualify-stack-names": "`--stack` takes a full name, and `pulumi stack ls -Q` lists them.",
  "--neo": "`pulumi neo` works as always.",
  "-d --debug -v --verbose --logflow --logtostderr --tracing --otel-traces --profiling --memprofilerate":
    "`changeover logs` shows all that steps printed, and `--json` every event. Providers read their own variables, such as TF_LOG.",
});

/** Gives the parser's complaint about an unknown command or flag the advice that fits, in place of its guess. */
export function withAdvice(complaint: string): string {
  const [first = ""] = complaint.split("\n");
  const [, kind, name = ""] = /unknown (command|option) '(--[^=']+|-.|[^']+)/.exec(first) ?? [];
  const advice = (kind === "command" ? commands : flags).get(name);
  return advice
    ? `${[first, ...wrapped(advice.replace("pulumi NAME", `pulumi ${name}`), "  ")].join("\n")}\n`
    : complaint;
}
