// A program means what it means under Pulumi. Each is deployed by both, to a stack each, and the outputs are compared.
import { afterAll, beforeAll, expect, test } from "vitest";
import { allCases } from "../support/all-cases.js";
import { deployment, launch } from "../support/changeover.js";
import { Cloud } from "../support/lab.js";

let cloud: Cloud;
let projects = 0;

beforeAll(async () => {
  cloud = await Cloud.start({ bare: true });
});
afterAll(() => cloud.stop());

function project(files, options = {}) {
  const settings = { name: `app${++projects}`, runtime: { name: "nodejs", options } };
  const app = deployment(cloud, { "Pulumi.yaml": JSON.stringify(settings), ...files });
  const pulumi = async (...args) => {
    const { code, stdout, text } = await launch("pulumi", [...args, "--non-interactive"], app.folder, app.env).done;
    expect(code, text).toBe(0);
    return stdout;
  };
  const outputsOf = async (stack) => JSON.parse(await pulumi("stack", "output", "--json", "--stack", stack));
  return {
    async underChangeover() {
      await app.up();
      return outputsOf("dev");
    },
    async underPulumi() {
      await pulumi("stack", "init", "plain");
      await pulumi("up", "--yes", "--skip-preview", "--stack", "plain");
      return outputsOf("plain");
    },
  };
}

test("TypeScript: the order of imports, class fields, const enums, serialized functions and dynamic providers", async () => {
  const compilerOptions = { strict: true, target: "es2020", module: "commonjs", skipLibCheck: true, types: ["node"] };
  const app = project(
    {
      // As in Pulumi's templates, `files` lists the entry alone.
      "infra.json": JSON.stringify({
        compilerOptions: { ...compilerOptions, module: "nodenext" },
        files: ["index.ts"],
      }),
      "ticket.ts": `import * as pulumi from "@pulumi/pulumi";
        export const zoneAtImport = process.env.ZONE;
        export const enum Port { Web = 8080 }
        export class Ticket extends pulumi.dynamic.Resource {
          readonly seat!: pulumi.Output<string>;
          constructor(name: string) {
            super({ create: async () => ({ id: "t", outs: { seat: "14C" } }) }, name, { seat: undefined });
          }
        }
        export class Queue {
          readonly label = "mail-" + this.tier;
          constructor(readonly tier: string) {}
        }`,
      "index.ts": `import * as pulumi from "@pulumi/pulumi";
        process.env.ZONE = "north";
        import { Port, Queue, Ticket, zoneAtImport } from "./ticket";
        export const zone = zoneAtImport;
        export const seat = new Ticket("ticket").seat;
        export const label = new Queue("gold").label;
        export const handler = pulumi.runtime.serializeFunction((port?: number) => port ?? Port.Web).then(({ text }) => text);
        exports.assigned = true;`,
    },
    { tsconfig: "infra.json" },
  );
  const outputs = await app.underChangeover();
  expect(outputs).toMatchObject({ zone: "north", seat: "14C", label: "mail-gold", assigned: true });
  expect(outputs.handler).toContain("8080");
  expect(outputs).toEqual(await app.underPulumi());
});

const esModule = { "package.json": '{ "type": "module" }' };

test("an ES module in JavaScript, with Node's arguments", async () => {
  const app = project(
    {
      ...esModule,
      "first.cjs": "globalThis.preloaded = true;",
      "index.js": `export const preloaded = await Promise.resolve(globalThis.preloaded);
        export const flags = process.execArgv;`,
    },
    { typescript: false, nodeargs: "--require ./first.cjs --stack-trace-limit=20" },
  );
  const outputs = await app.underChangeover();
  expect(outputs).toEqual({ preloaded: true, flags: ["--require", "./first.cjs", "--stack-trace-limit=20"] });
  expect(outputs).toEqual(await app.underPulumi());
});

test.runIf(allCases)("an ES module in TypeScript, with a loader that the project names", async () => {
  const app = project(
    {
      ...esModule,
      "tsconfig.json": JSON.stringify({ compilerOptions: { paths: { "@app/*": ["./lib/*"] } } }),
      "lib/size.ts": "export const size: number = 3;",
      "index.ts": 'import { size } from "@app/size";\nexport default async () => ({ size });',
    },
    { typescript: false, nodeargs: "--import tsx" },
  );
  const outputs = await app.underChangeover();
  expect(outputs).toEqual({ size: 3 });
  expect(outputs).toEqual(await app.underPulumi());
});
