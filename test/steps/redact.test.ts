import fc from "fast-check";
import { expect, test } from "vitest";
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
  fc.assert(property, { seed: 1, numRuns: 2000 });
});
