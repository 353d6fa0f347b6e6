import { execFile } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";

const repository = join(import.meta.dirname, "../..");
const read = (file) => readFileSync(join(repository, file), "utf8");
const under = (folder, end) =>
  readdirSync(join(repository, folder), { recursive: true })
    .filter((name) => name.endsWith(end) && !name.includes("node_modules"))
    .map((name) => join(folder, name));

const pages = ["README.md", ...under("docs", ".md"), ...under("examples", ".md")];
const snippets = pages.flatMap((page) =>
  [...read(page).matchAll(/^ *```(ts|js)\n(.*?)^ *```/gms)].map((match) => ({
    place: `${page}:${read(page).slice(0, match.index).split("\n").length}`,
    language: match[1],
    code: match[2],
    // A snippet whose first line names a file is an excerpt of it. `// …` stands for lines left out.
    source: /^\/\/ (examples\/\S+)\n/.exec(match[2])?.[1],
  })),
);

test("each excerpt stands in its example", () => {
  const flat = (text) => text.replace(/^ +/gm, "").trim();
  const excerpts = snippets.filter(({ source }) => source);
  const stale = excerpts.filter(({ source, code }) =>
    code
      .replace(/^.*\n/, "")
      .split(/^ *\/\/ (?:…|\.\.\.).*\n/m)
      .some((part) => !flat(read(source)).includes(flat(part))),
  );
  expect(excerpts.length).toBeGreaterThan(0);
  expect(stale.map(({ place }) => place)).toEqual([]);
});

test("every other snippet, and every example, compiles against the built package", async () => {
  const folder = join(repository, "build/snippets");
  rmSync(folder, { recursive: true, force: true });
  mkdirSync(folder, { recursive: true });
  const files = snippets
    .filter(({ source }) => !source)
    .map(({ place, language, code }) => {
      const name = `${place.replace(/\W/g, "-")}.m${language}`;
      writeFileSync(join(folder, name), code);
      return name;
    });
  // JavaScript snippets are parsed, and TypeScript ones checked strictly.
  const compilerOptions = {
    ...{
      strict: true,
      noEmit: true,
      allowJs: true,
      skipLibCheck: true,
      module: "nodenext",
      target: "es2023",
      types: ["node"],
    },
    paths: {
      "@changeover/lab": ["../lab/sdk/index.d.ts"],
      "changeover-supply-chain-example": ["../../examples/image-chain/supply-chain/index.d.ts"],
    },
  };
  const examples = under("examples", ".ts").map((file) => join("../..", file));
  const own = Object.entries(JSON.parse(read("package.json")).exports).filter(([, { types }]) => types);
  for (const [name, { types }] of own) compilerOptions.paths[join("changeover", name)] = [join("../..", types)];
  writeFileSync(join(folder, "tsconfig.json"), JSON.stringify({ compilerOptions, files: [...files, ...examples] }));

  const tsc = join(repository, "node_modules/.bin/tsc");
  const errors = await new Promise((resolve) =>
    execFile(tsc, ["-p", folder], (error, output) => resolve(error ? output || error.message : "")),
  );
  expect(files.length).toBeGreaterThan(0);
  expect(errors).toBe("");
});

test("links lead to files and headings that exist", () => {
  const anchors = (file) =>
    [...read(file).matchAll(/^#+ (.*)/gm)].map(([, title]) =>
      title
        .toLowerCase()
        .replace(/[^\w\- ]/g, "")
        .replaceAll(" ", "-"),
    );
  const broken = pages.flatMap((page) =>
    [
      ...read(page)
        .replace(/```.*?```/gs, "")
        .matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g),
    ]
      .filter(([, path, anchor]) => {
        const file = path ? join(dirname(page), path) : page;
        return !existsSync(join(repository, file)) || (anchor && !anchors(file).includes(anchor));
      })
      .map(([link]) => `${page}: ${link}`),
  );
  expect(broken).toEqual([]);
});

test("the README lists every page", () => {
  expect(under("docs", ".md").filter((page) => !read("README.md").includes(`(${page})`))).toEqual([]);
});
