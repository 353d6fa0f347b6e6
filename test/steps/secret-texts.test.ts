import { expect, test } from "vitest";
import { propertiesOf } from "../../src/core/stack/update.js";
import { contentOnWire, secretOnWire } from "../../src/core/stack/values.js";
import { workflowStatus } from "../../src/run/workflow/journal.js";
import { SecretTexts } from "../../src/steps/secret-texts.js";

const texts = new SecretTexts();
texts.add(["hunter@2", "4815", "737", "0"]);
const marked = (value) => texts.marked(value, { mark: secretOnWire, contentOf: contentOnWire });
const signed = (signature, content) => ({ "4dabf18193072939515e22adb298388d": signature, ...content });

test.each([
  "hunter@2",
  "postgres://app:hunter%402@db",
  btoa("app:hunter@2"),
  4815,
  737,
  { "hunter@2": "ana" },
  signed("c44067f5952c0a294b673a41bacd8c17", { text: "password = hunter@2" }),
  signed("d0e6a833031e9bbcd3f4e8bde6ca49a4", { value: { password: "hunter@2" } }),
])("the input %j holds a secret param, and is marked alone", (value) => {
  expect(marked({ list: [value, "plain"] })).toEqual({ list: [secretOnWire(value), "plain"] });
});

test.each([0, "port 7370", true, secretOnWire("hunter@2")])("the input %j is left as it is", (value) => {
  expect(marked(value)).toEqual(value);
});

test("a provider's diff does not name a key of a secret input", () => {
  const step = {
    detailedDiff: { 'tokens["key-1"]': {}, "tags.Name": {} },
    new: { inputs: { tokens: "[secret]", tags: {} } },
  };
  expect(propertiesOf(step)).toEqual(["tokens", "tags.Name"]);
});

test("a workflow's status masks the names and questions that hold a secret, with no program loaded", () => {
  const notes = [
    { note: "began", id: "1", name: "rotate", args: {}, params: {}, at: 0, by: "ana" },
    { note: "called", call: 1, type: "step", name: "make hunter@2" },
    { note: "settled", call: 1 },
    { note: "called", call: 2, type: "approve", name: "use hunter@2", question: "Use hunter@2?" },
  ];
  const status = workflowStatus(notes.map((note) => ({ kind: "workflow", note, secrets: ["hunter@2"] })));
  expect(status.question).toEqual({ kind: "approval", name: "use [secret]", text: "Use [secret]?" });
  expect(JSON.stringify(status)).not.toContain("hunter");
});
