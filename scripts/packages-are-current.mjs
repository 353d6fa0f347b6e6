// Exits with 0 if node_modules holds what package-lock.json asks for.
import { existsSync, readFileSync } from "node:fs";

const read = (path) => (existsSync(path) ? JSON.parse(readFileSync(path, "utf8")) : {});
// Some packages publish their version as "v1.2.3", and npm drops the letter in the lock file.
const isCurrent = ([folder, { version, optional }]) =>
  folder === "" || optional || read(`${folder}/package.json`).version?.replace(/^v/, "") === version;

process.exitCode = Object.entries(read("package-lock.json").packages).every(isCurrent) ? 0 : 1;
