// Compares the package's public API with the reports in api/. With --update, rewrites them.
import { readFileSync } from "node:fs";
import { resolve } from "node:path";
import { Extractor, ExtractorConfig } from "@microsoft/api-extractor";

const update = process.argv.includes("--update");
const entries = Object.entries(JSON.parse(readFileSync("package.json", "utf8")).exports).filter(
  ([, entry]) => entry.types,
);
const quiet = { default: { logLevel: "none" } };

const configs = entries.map(([name, { types }]) =>
  ExtractorConfig.prepare({
    packageJsonFullPath: resolve("package.json"),
    configObject: {
      projectFolder: resolve("."),
      mainEntryPointFilePath: types,
      newlineKind: "lf",
      compiler: {
        overrideTsconfig: {
          compilerOptions: { module: "nodenext", target: "es2023", types: ["node"], skipLibCheck: true },
        },
      },
      apiReport: {
        enabled: true,
        reportFileName: name === "." ? "changeover" : name.slice(2),
        reportFolder: "api",
        reportTempFolder: "build/api",
        includeForgottenExports: true,
      },
      messages: { extractorMessageReporting: quiet, tsdocMessageReporting: quiet },
    },
  }),
);

for (const config of configs) {
  const messageCallback = (message) => {
    message.handled = message.logLevel === "info" || message.logLevel === "verbose";
  };
  const { apiReportChanged, errorCount } = Extractor.invoke(config, { localBuild: update, messageCallback });
  if (errorCount > 0 || (apiReportChanged && !update)) {
    console.error("The public API has changed. If no existing program breaks, accept it with: npm run api -- --update");
    process.exitCode = 1;
  }
}
