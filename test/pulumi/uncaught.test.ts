import { inspect } from "node:util";
import { expect, test } from "vitest";
import { acceptUncaught } from "../../src/pulumi/uncaught.js";

test("a type error from the thread that loads ES modules keeps its text and its place", () => {
  const text = "lib/web.ts(4,14): error TS2322: Type 'string' is not assignable to type 'number'.";
  const thrown = Object.assign(Object.create(null), { [inspect.custom]: () => `${text}\n` });
  expect(acceptUncaught(thrown)).toMatchObject({ message: text, where: "lib/web.ts:4" });
});

test("a thrown object that is not an Error is shown with its fields", () => {
  expect(acceptUncaught({ status: 403 }).message).toBe("{ status: 403 }");
});
