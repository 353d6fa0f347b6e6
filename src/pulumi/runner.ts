// The first file of the program's process. It waits for the command's word, then hands over to the SDK's own runner.
import { createRequire } from "node:module";
import * as path from "node:path";
import { Channel, type Message, type SentError } from "../protocol/channel";
import { type CommandApi, type Link, linkKey, type ProgramApi, type Snapshot, version } from "../protocol/messages";
import { locationIn } from "../system/location";
import { forgetIfStale, preload } from "./preload";
import { acceptUncaught } from "./uncaught";

const waitingForIdle: (() => void)[] = [];
let leaving = false;
let error: SentError | undefined;

const channel: Channel<ProgramApi, CommandApi> = new Channel(
  (message) => process.connected && process.send?.(message, () => {}),
  holdOpen,
);

/** Node says `beforeExit` only when nothing keeps it alive, so the channel must not while anything waits for that. */
function holdOpen(): void {
  if ((waitingForIdle.length > 0 || leaving) && !channel.isWaiting) process.channel?.unref();
  else process.channel?.ref();
}

function whenIdle(): Promise<void> {
  return new Promise((resolve) => {
    waitingForIdle.push(resolve);
    holdOpen();
  });
}

function reportIdle(): void {
  const waiting = waitingForIdle.splice(0);
  holdOpen();
  for (const resolve of waiting) resolve();
}

function noteError(thrown: unknown): void {
  const sent = acceptUncaught(thrown);
  error ??= { ...sent, where: sent.where ?? locationIn(sent.stack) };
}

channel.handlers.start = (args, env, directive) => {
  const link: Link = { version, directive, channel, whenIdle };
  Object.assign(globalThis, { [linkKey]: link });
  channel.handlers.idle = async (): Promise<Snapshot> => {
    await whenIdle();
    if (process.exitCode) noteError(new Error(`The program set the exit code ${process.exitCode}.`));
    // Stored steps need the built-in actions, even if the program no longer imports them.
    if (!link.snapshot && !error && directive.needsLibrary) require(path.join(__dirname, ".."));
    return { units: [], builds: {}, ...link.snapshot?.(), error };
  };
  forgetIfStale(env);
  Object.assign(process.env, env);
  const sdkRunner = createRequire(path.resolve("index.js")).resolve("@pulumi/pulumi/cmd/run");
  process.argv = [process.execPath, sdkRunner, ...args];
  require(sdkRunner);
};

channel.handlers.leave = () => {
  leaving = true;
  holdOpen();
};

process.on("message", (message) => void channel.receive(message as Message));
process.on("beforeExit", reportIdle);
process.on("uncaughtException", noteError);
process.on("unhandledRejection", noteError);
// The command has died. Steps get a moment to end what they started.
process.on(
  "disconnect",
  () => void Promise.resolve(channel.handlers.stop?.()).finally(() => process.kill(process.pid, "SIGKILL")),
);
process.on("SIGINT", () => {});

preload();
