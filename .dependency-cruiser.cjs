// Imports point down this list.
const layers = ["cli", "testing", "run", "pulumi", "actions", "program", "system", "core"];

module.exports = {
  forbidden: [
    ...layers.slice(1).map((layer, index) => ({
      name: `${layer}-imports-upward`,
      severity: "error",
      from: { path: `^src/${layer}/` },
      to: { path: `^src/(${layers.slice(0, index + 1).join("|")})/` },
    })),
    {
      name: "core-is-pure",
      comment: "The core does no I/O and knows nothing of Pulumi.",
      severity: "error",
      from: { path: "^src/core/" },
      to: { pathNot: ["^src/core/", "node_modules/zod/"] },
    },
    {
      name: "actions-use-the-public-interface",
      severity: "error",
      from: { path: "^src/actions/" },
      to: { path: "^src/program/", pathNot: "^src/program/(action|files)\\.ts$" },
    },
    {
      name: "recipes-use-the-public-interface",
      severity: "error",
      from: { path: "^src/recipes/([^/]+)/" },
      to: { path: "^src/", pathNot: ["^src/index\\.ts$", "^src/recipes/$1/"] },
    },
    {
      name: "nothing-imports-a-recipe",
      severity: "error",
      from: { pathNot: "^src/recipes/" },
      to: { path: "^src/recipes/" },
    },
    {
      name: "no-cycles",
      severity: "error",
      from: {},
      to: { circular: true, viaOnly: { dependencyTypesNot: ["type-only"] } },
    },
  ],
  options: {
    doNotFollow: { path: "node_modules" },
    tsPreCompilationDeps: true,
    tsConfig: { fileName: "tsconfig.json" },
  },
};
