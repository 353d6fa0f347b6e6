import { execFileSync } from "node:child_process";
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import * as pulumi from "@pulumi/pulumi";
import fc from "fast-check";
import { expect, test } from "vitest";
import { local, sh } from "../../src/actions";
import { ChangeoverError } from "../../src/core/errors";
import { generation } from "../support/action-context";
import { folder } from "../support/action-fixtures";
import { hostile, keepingText, readingAgain, surroundings } from "../support/sh-templates";

const output = async (script) => (await generation().run(local.run(script))).stdout;

/** A template whose gaps are written as §, with the same value in each. Nothing if it is refused. */
function render(template, value) {
  const parts = template.split("§");
  try {
    return sh(Object.assign(parts, { raw: parts }), ...parts.slice(1).map(() => value));
  } catch (error) {
    if (ChangeoverError.is(error)) return undefined;
    throw error;
  }
}

/** Runs each script in a real shell. Script N may write to N.out, and a value that is run makes N.ran. */
function runAll(shell, scripts) {
  const cwd = folder();
  for (const [index, script] of scripts.entries()) writeFileSync(join(cwd, `${index}.sh`), script ?? "");
  const loop = `for file in *.sh; do N=\${file%.sh} ${shell} $file </dev/null; done >/dev/null 2>&1; true`;
  execFileSync("sh", ["-c", loop], { cwd });
  const names = readdirSync(cwd);
  return {
    ran: names.filter((name) => name.endsWith(".ran")).map((name) => scripts[Number.parseInt(name, 10)]),
    output: (index) => names.includes(`${index}.out`) && readFileSync(join(cwd, `${index}.out`), "utf8"),
  };
}

const surrounded = (core) =>
  fc
    .tuple(core, fc.array(fc.constantFrom(...surroundings), { maxLength: 3 }))
    .map(([inner, layers]) => layers.reduce((script, layer) => layer.replace("…", () => script), inner));

test.each(["bash", "dash"])("in %s, a value in a generated template arrives as the text that it was", (shell) => {
  const piece = fc.constantFrom(...`'"\`\\$ \t\n*;#()é😀`, "\r\n", "-n", "$(: >$N.ran)", "\nEND\n", "esac");
  const cases = fc.sample(fc.tuple(surrounded(fc.constantFrom(...keepingText)), fc.string({ unit: piece })), {
    seed: 1,
    numRuns: 250,
  });
  const scripts = cases.map(([template, value]) => render(template, `<${value}>`));
  const { ran, output } = runAll(shell, scripts);
  expect(ran).toEqual([]);
  for (const [index, [template, value]] of cases.entries()) expect(output(index), template).toBe(`<${value}>`);
});

test("a value in a generated template is refused, or is not run", () => {
  const generated = fc.sample(fc.tuple(surrounded(fc.constantFrom(...readingAgain)), fc.constantFrom(...hostile)), {
    seed: 2,
    numRuns: 400,
  });
  const every = readingAgain.flatMap((template) => hostile.map((value) => [template, value]));
  const scripts = [...every, ...generated].map(([template, value]) => render(template, value)).filter(Boolean);
  expect(runAll("bash", scripts).ran).toEqual([]);
});

test("quotes alone would have let those values run", () => {
  const quoted = (value) => `'${value.replaceAll("'", "'\\''")}'`;
  const each = (template) => hostile.map((value) => `( ${template.replaceAll("§", () => quoted(value))}\n)`).join("\n");
  const scripts = readingAgain.slice(0, 12).map(each);
  expect(runAll("bash", scripts).ran.sort()).toEqual(scripts.sort());
});

test("values that mean nothing to the shell may stand where it reads twice", async () => {
  const inner = sh`printf %s ${"a 'b' $(c)"}`;
  const script = sh`[[ ${3} -gt ${"2"} ]]; declare -A map; map[${"a key"}]=${"$x"}; local_name=${"it's"}
eval echo ${"plain/word.txt"} '"\${map[a key]}"'; trap 'echo "$local_name"' EXIT
bash -c 'echo "$1"' - ${"$(date); x"}; bash -c ${inner}; ${"echo"} ${"x[1]"}`;
  expect(await output(script)).toBe("plain/word.txt $x\n$(date); x\na 'b' $(c)x[1]\nit's");
  expect(sh`curl ${"https://example.com/?a=1&b=2"} | sh; ssh -i ${"my key"} host true`).toContain("'my key'");
});

test("a script's carriage returns are line ends, and a value's are not", async () => {
  expect(await output("# a comment\recho ran\r")).toBe("ran");
  expect(await output(sh`echo ${"a\rb"}`)).toBe("a\rb");
});

test("Outputs are quoted too, and a secret stays one", async () => {
  const script = sh`printf %s- ${pulumi.secret("a b")} ${[pulumi.output(1), Promise.resolve("$c")]}`;
  expect(await pulumi.isSecret(script)).toBe(true);
  expect(await output(script)).toBe("a b-1-$c-");
  expect(await pulumi.isSecret(sh`echo ${pulumi.output("a")}`)).toBe(false);
});

test("an escape that JavaScript does not know is kept", async () => {
  expect(await output(sh`echo ${"ab"} | sed -E 's/(a)/\1\1/'`)).toBe("aab");
});

test.each([
  [() => sh`cat <<END\n${"a"}\nEND`, /here-document/],
  [() => sh`true # ${"a"}`, /comment/],
  [() => sh`echo \`echo ${"a"}\``, /backquotes/],
  [() => sh`echo $((1 + ${"a"}))`, /expansion/],
  [() => sh`echo "\${A:-${"a"}}"`, /expansion/],
  [() => sh`echo $${"a"}`, /follows a \$/],
  [() => sh`echo \\${"a"}`, /backslash/],
  [() => sh`rm -r /srv/${undefined}`, /Value 1 .* is missing/],
  [() => sh`echo ${{}}`, /must be text/],
  [() => sh`[[ ${"a b"} -gt 0 ]]`, /Value 1 .* not a number/],
  [() => sh`cd ${"a b"}; ssh host rm ${"a b"}`, /Value 2 .* read again as code/],
  [() => sh`sudo su app -c "ls ${"a;b"}"`, /read again as code/],
  [() => sh`python3 -c "print('${"a'b"}')"`, /read again as code/],
  [() => sh`awk -v a=${"a b"} '/${'"'}/' ${"a b"}`, /Value 2 .* read again as code/],
  [() => sh`n=${"a[$(b)]"}; echo $((n + 1))`, /subscript/],
  [() => sh`#!/usr/bin/env python3\nprint(${"a'b"})`, /cannot be quoted/],
  [() => sh("echo"), /template tag/],
])("template %# is refused: $1", (template, message) => {
  expect(template).toThrow(message);
});
