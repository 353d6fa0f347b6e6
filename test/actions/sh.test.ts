import * as pulumi from "@pulumi/pulumi";
import fc from "fast-check";
import { expect, test } from "vitest";
import { local, sh } from "../../src/actions";
import { generation } from "../support/action-context";

const output = async (script) => (await generation().run(local.run(script))).stdout;

test("a value stays text wherever it stands", async () => {
  const piece = fc.constantFrom(...`'"\`\\$ \t\n*;#é😀`, "\r\n", "$(echo no)", "-n");
  await fc.assert(
    fc.asyncProperty(fc.string({ unit: piece }), async (text) => {
      const script = sh`# it's a comment
cat >/dev/null <<-'END'
it's "text
\tEND
printf '%s|' ${text} "a${text}" 'b${text}' "$(printf '%s.' ${text})" $((1 << 2)) ${[text, 3]}`;
      expect(await output(script)).toBe(`${text}|a${text}|b${text}|${text}.|4|${text}|3|`);
    }),
    { seed: 1, numRuns: 25 },
  );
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
  [() => sh("echo"), /template tag/],
])("template %# is refused: $1", (template, message) => {
  expect(template).toThrow(message);
});
