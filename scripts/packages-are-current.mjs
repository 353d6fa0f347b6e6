// Exits with 0 if node_modules holds what package-lock.json asks for.
import { existsSync, readFileSync } from "node:fs";

const read = (path) => (existsSync(path) ? JSON.parse(readFileSync(path, "utf8")) : {});
const isCurrent = ([folder, { version, optional }]) =>
  folder === "" || optional || read(`${folder}/package.json`).version === version;

process.exitCode = Object.entries(read("package-lock.json").packages).every(isCurrent) ? 0 : 1;
