import { execFileSync } from "node:child_process";
import fc from "fast-check";
import { expect, test } from "vitest";
import { partsOf } from "../../src/core/data";
import { maskedData } from "../../src/steps/masked-data";
import { Redactor } from "../../src/steps/redact";

function knowing(...secrets) {
  const redactor = new Redactor();
  for (const secret of secrets) redactor.add(secret);
  return redactor;
}

const key = "-----BEGIN KEY-----\nMIIEvQIBADANBgkqhkiG9w0B\n-----END KEY-----\n";
const long = Array.from({ length: 10_000 }, (_, index) => index).join("");

test.each([
  ["each occurrence", ["hunter2"], "hunter2 or hunter2", "[secret] or [secret]"],
  ["text, not a pattern", ["a.*b("], "a.*b( axxb(", "[secret] axxb("],
  ["nothing too short to hide", ["abc"], "abc", "abc"],
  ["the longer of two", ["pass", "password"], "password", "[secret]"],
  ["two that overlap", ["abcdef", "defghi"], "<abcdefghi>", "<[secret]>"],
  ["one line of a key", [key], "line 2: MIIEvQIBADANBgkqhkiG9w0B", "line 2: [secret]"],
  ["a key inside JSON", [key], JSON.stringify({ key }), '{"key":"[secret]"}'],
  ["all of a long one", [long], `<${long}>`, "<[secret]>"],
])("masks %s", (_, secrets, text, masked) => {
  expect(knowing(...secrets).redact(text)).toBe(masked);
});

test("a stream is masked the same however it is cut", () => {
  const text = (minLength, maxLength) => fc.string({ unit: fc.constantFrom("x", "y"), minLength, maxLength });
  const property = fc.property(fc.array(text(4, 7), { maxLength: 3 }), fc.array(text(0, 6)), (secrets, chunks) => {
    const redactor = knowing(...secrets);
    const stream = redactor.stream();
    expect(chunks.map(stream.write).join("") + stream.end()).toBe(redactor.redact(chunks.join("")));
  });
  fc.assert(property, { seed: 1, numRuns: 1000 });
});

const password = `madeup/+pass'word @"7$&<é>\\end`;
const bash = (script, secret = password) =>
  execFileSync("bash", ["-c", `exec 2>&1; ${script}`], {
    env: { ...process.env, LC_ALL: "C.UTF-8", S: secret },
  }).toString();

test.each([
  ["a URL's query", () => encodeURIComponent(password)],
  ["a form", () => String(new URLSearchParams({ p: password }))],
  ["a URL's login", () => Object.assign(new URL("https://app@db"), { password }).href],
  ["JSON", () => JSON.stringify(password)],
  ["JSON in ASCII", () => JSON.stringify(password).replace("é", "\\u00e9")],
  ["JSON within JSON", () => JSON.stringify(JSON.stringify(password))],
  ["a shell's trace", () => bash('set -x; : "$S"')],
  ["printf %q", () => bash('printf %q "$S"')],
  ["the list of exports", () => bash("declare -p S")],
  ["SQL", () => password.replaceAll("'", "''")],
])("masks a secret as %s has it", (_, print) => {
  const masked = knowing(password).redact(print());
  expect(masked).toContain("[secret]");
  expect(masked).not.toMatch(/madeup|word|end/);
});

test("base64 is masked at any offset, wherever its lines and its chunks break", () => {
  const bytes = (maxLength) => fc.uint8Array({ maxLength, size: "max" });
  const secret = fc.stringMatching(/^[!-~]{12,90}$/);
  const cases = [secret, bytes(120), bytes(5), fc.constantFrom(64, 76), fc.integer({ min: 1, max: 90 })];
  const property = fc.property(...cases, (text, before, after, width, size) => {
    const encoded = Buffer.concat([before, Buffer.from(text), after]).toString("base64");
    const wrapped = encoded.replace(new RegExp(`.{${width}}`, "g"), "$&\r\n");
    const stream = knowing(text).stream();
    const masked =
      wrapped
        .match(new RegExp(`.{1,${size}}`, "gs"))
        .map(stream.write)
        .join("") + stream.end();
    const [start, ...rest] = masked.replace(/\s/g, "").split("[secret]");
    expect(start.length).toBeLessThanOrEqual(Math.ceil((before.length * 4) / 3));
    expect(rest.at(-1).length).toBeLessThanOrEqual(Math.ceil((after.length * 4) / 3) + 3);
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

test("each leaf and key of a structured secret is masked, and the names of its fields stay readable", () => {
  const secret = { password: "hunter2", pin: 48151623, on: true, tokens: { "key-1111": ["anabel"] } };
  const text = "password hunter2, pin 48151623, true, tokens key-1111 of anabel";
  const typed = `\uFEFF// the database\r\n${JSON.stringify(secret, null, 2).replace(/\n}$/, ",\n}")}`;
  for (const known of [partsOf(secret), [JSON.stringify(secret)], [typed]])
    expect(knowing(...known).redact(text)).toBe("password [secret], pin [secret], true, tokens [secret] of [secret]");
  expect(knowing("postgres://app:hush%40hush@db/app").redact("wrong: hush@hush")).toBe("wrong: [secret]");
  expect(knowing('{"id":12345678901234567891}').redact("12345678901234567891")).toBe("[secret]");
});

test("names and questions are masked, and changeover's own words and short names of units keep their meaning", () => {
  const redactor = knowing("failed", "postgres", "a-long-token-1234");
  const event = {
    status: "failed",
    subject: "postgres 1",
    member: "a-long-token-1234",
    step: "revoke a-long-token-1234",
    question: { text: "Drop postgres?" },
    outputs: { status: "postgres", "a-long-token-1234": 1 },
  };
  expect(maskedData(event, redactor)).toEqual({
    status: "failed",
    subject: "postgres 1",
    member: "[secret]",
    step: "revoke [secret]",
    question: { text: "Drop [secret]?" },
    outputs: { status: "[secret]", "[secret]": 1 },
  });
});
