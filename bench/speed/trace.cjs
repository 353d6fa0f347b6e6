// Preloaded into the command: notes when each of its processes ran and the CPU time that it took, in $TRACE_FILE.
const childProcess = require("node:child_process");
const { readFileSync, writeFileSync } = require("node:fs");
const { basename } = require("node:path");

const { TRACE_FILE: file } = process.env;
delete process.env.TRACE_FILE;

const now = () => performance.now() / 1000;

/** The kernel adds a child's time to its parent's when the child is reaped. */
function reapedSeconds() {
  const fields = readFileSync("/proc/self/stat", "utf8").split(") ")[1].split(" ");
  return (Number(fields[13]) + Number(fields[14])) / 100;
}

function nameOf(command, args) {
  if (basename(command) !== "pulumi") return "the program";
  const onJournal = args.some((arg) => arg.endsWith(".changeover"));
  if (args[0] === "up") return onJournal ? "the lock" : "update";
  return args[0] === "stack" ? `${args[1]} of the ${onJournal ? "journal" : "stack"}` : args[0];
}

if (file) {
  const spans = [];
  const { spawn } = childProcess;
  let reaped = 0;
  childProcess.spawn = (command, args, options) => {
    const from = now();
    const child = spawn(command, args, options);
    if (basename(command) === "sh") return child;
    return child.prependOnceListener("exit", () => {
      const before = reaped;
      reaped = reapedSeconds();
      spans.push({ name: nameOf(command, args), from, to: now(), cpu: reaped - before });
    });
  };
  process.on("exit", () => {
    const { user, system } = process.cpuUsage();
    spans.push({ name: "the command", from: 0, to: now(), cpu: (user + system) / 1e6 });
    writeFileSync(file, JSON.stringify(spans.sort((a, b) => a.from - b.from)));
  });
}
