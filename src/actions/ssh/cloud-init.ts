// Waits for cloud-init, and learns how it ended.
import { parseDuration } from "../../core/duration";
import { ChangeoverError } from "../../core/errors";
import type { BuiltInContext } from "../../steps/action";
import { withSignal } from "../built-in";
import { excerpt } from "../tail";
import { type Connection, nameOf } from "./connection";
import type { Link } from "./link";
import { Disconnected, execute } from "./remote";

const log = "/var/log/cloud-init-output.log";

// Prints the exit code of `cloud-init status`, where 1 is an error and 2 a warning, and then what it said.
// For a user who is not root, many versions crash on a file that only root may read. Anyone may read the result's file.
const code = `command -v cloud-init >/dev/null || { echo 0; exit; }
ask() {
  said=$("$@" cloud-init status --wait --long 2>&1); result=$?
  case $result$said in *"status: error"*) result=1;; *"status: running"*|*"status: not "*) false;; 0*|2*) ;; *) false;; esac
}
if ask || [ $result -gt 128 ] || [ "$(id -u)" = 0 ]; then :
elif sudo -n true 2>/dev/null; then ask sudo -n
else
  file=/run/cloud-init/result.json
  until [ -s $file ] || [ -e /run/cloud-init/disabled ] || [ -e /etc/cloud/cloud-init.disabled ] ||
    { [ ! -e /run/cloud-init/status.json ] && [ -e /var/lib/cloud/instance/boot-finished ]; }; do sleep 0.5; done
  said=$(cat $file 2>/dev/null)
  case $(printf %s "$said" | tr -d ' \\n') in *'"errors":["'*) result=1;; *) result=0;; esac
fi
printf '%s\\n%s' $result "$said"`;

/** The phases that take a server into use. One that has served must still be checked, handed over and retired. */
const takingIntoUse = ["provision", "verify", "bootstrap", "join", "step", "check"];

export async function awaitCloudInit(link: Link, connection: Connection, context: BuiltInContext): Promise<void> {
  const name = nameOf(connection);
  const [first = "", ...said] = (await reportOf(link, connection, context)).split("\n");
  const result = Number(first);
  if (result > 128) throw new Disconnected(false, `cloud-init on ${name} was stopped before it had finished.`);
  if (result === 0) return;
  if (result === 2 || !link.machine.isNew || !takingIntoUse.includes(context.phase ?? "provision"))
    return context.log(`cloud-init reported ${result === 2 ? "a warning" : "an error"}: see ${log}.\n`);
  const report = said.join(" ").replace(/^[.\s]+/, "");
  throw new ChangeoverError(`cloud-init failed on ${name}: ${excerpt(report.replace(/\s+/g, " "), 600)}`, {
    fix: `Correct the user data; ${log} on the server has its output. To use the server regardless, set the connection's cloudInit to false.`,
    exitCode: 1,
  });
}

async function reportOf(link: Link, connection: Connection, context: BuiltInContext): Promise<string> {
  const limit = connection.cloudInit || "10m";
  const deadline = AbortSignal.timeout(parseDuration(limit, "cloudInit"));
  let noticed = false;
  const notice = setTimeout(() => {
    noticed = true;
    context.progress(`waiting for cloud-init on ${nameOf(connection)}`);
  }, 1000);
  try {
    const signal = AbortSignal.any([context.signal, deadline]);
    const chunks: Buffer[] = [];
    const program = { what: "The wait for cloud-init", code, read: (chunk: Buffer) => void chunks.push(chunk) };
    await execute(link, connection, program, withSignal(context, signal));
    if (noticed) context.progress("cloud-init has finished");
    return Buffer.concat(chunks).toString();
  } catch (error) {
    // cloud-init may restart sshd or the whole server.
    if (error instanceof Disconnected) throw new Disconnected(false, error.message);
    if (!deadline.aborted && !context.signal.aborted) throw error;
    throw new Error(
      `cloud-init on ${nameOf(connection)} had not finished ${deadline.aborted ? `after ${limit}` : "when the step ended"}. See ${log} there, or set the connection's cloudInit to a longer time or to false.`,
    );
  } finally {
    clearTimeout(notice);
  }
}
