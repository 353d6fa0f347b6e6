// What each folder of src/ may import, besides itself and libraries.
const below = ["core", "format", "system", "protocol"];
const allowed = {
  core: [],
  format: ["core"],
  system: [],
  protocol: ["core", "format"],
  steps: ["core", "format", "system"],
  actions: ["core", "steps/(action|files|secret-params)\\.ts$", "system"],
  program: [...below, "steps", "actions"],
  pulumi: below,
  run: [...below, "steps", "actions", "pulumi"],
  cli: ["run", "core", "protocol"],
  testing: [...below, "steps", "pulumi"],
};

module.exports = {
  forbidden: [
    ...Object.entries(allowed).map(([folder, others]) => ({
      name: `${folder}-imports-only-${others.map((other) => other.split("/")[0]).join("-") || "itself"}`,
      severity: "error",
      from: { path: `^src/${folder}/` },
      to: { path: "^src/", pathNot: [folder, ...others].map((other) => `^src/${other}`) },
    })),
    {
      name: "core-is-pure",
      comment: "The core does no I/O.",
      severity: "error",
      from: { path: "^src/core/" },
      to: { pathNot: ["^src/core/", "node_modules/zod/"] },
    },
    {
      name: "recipes-use-the-public-interface",
      severity: "error",
      from: { path: "^src/recipes/([^/]+)/" },
      to: { path: "^src/", pathNot: ["^src/index\\.ts$", "^src/recipes/$1/"] },
    },
    { name: "no-cycles", severity: "error", from: {}, to: { circular: true } },
  ],
  options: {
    doNotFollow: { path: "node_modules" },
    tsPreCompilationDeps: true,
    tsConfig: { fileName: "tsconfig.json" },
  },
};
