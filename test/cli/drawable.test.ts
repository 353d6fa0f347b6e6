import { expect, test } from "vitest";
import { drawable, escaped, fitted } from "../../src/cli/draw.js";

test("no name or key can steer the terminal or start a line, and prose keeps its lines", () => {
  const data = {
    name: "a\x1b[2K\r\n✓ b",
    why: ["\x9b8m\u202e"],
    "k\x07": 1,
    message: "\x1b[31mone\x1b]0;title\x07\r\ntwo",
  };
  expect(drawable(data)).toEqual({
    name: "a\\u001b[2K\\u000d\\u000a✓ b",
    why: ["\\u009b8m\\u202e"],
    "k\\u0007": 1,
    message: "one\ntwo",
  });
});

test("an output keeps what JSON writes out, and loses what it does not", () => {
  expect(drawable({ outputs: { "a\n": { text: "b\n\x9b" } } })).toEqual({
    outputs: { "a\\u000a": { text: "b\n\\u009b" } },
  });
});

test("JSON means the same once it is escaped", () => {
  const line = escaped(JSON.stringify({ name: "\x9b\x7f\u202e\x1b" }));
  expect(line).toMatch(/^[ -~]+$/);
  expect(JSON.parse(line)).toEqual({ name: "\x9b\x7f\u202e\x1b" });
});

test("a narrow terminal gets sentences broken at spaces, and commands and output whole", () => {
  const whole = ["  changeover retry web  # goes on from that step", "  │ the application's own long line of output"];
  expect(fitted(["  ± web 1 → 2: site/index.html changed", "Then run `changeover up --yes`.", ...whole], 24)).toEqual([
    "  ± web 1 → 2:",
    "    site/index.html",
    "    changed",
    "Then run",
    "  `changeover up --yes`.",
    ...whole,
  ]);
});
