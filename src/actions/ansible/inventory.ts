// The inventory of a play is the one server, with the variables that the folder's own inventory gives its groups.
// That inventory's hosts are left out: `hosts: all` must never reach them.
import * as fs from "node:fs";
import { join, posix } from "node:path";
import { ChangeoverError } from "../../core/errors";
import type { Entry } from "../../steps/files";
import { cleanText } from "./workspace";

/** What `ansible-inventory --list --export` prints. */
export type Listing = Record<
  string,
  { hosts?: string[]; children?: string[]; vars?: object; hostvars?: Record<string, object> } | undefined
>;

/** Paths are relative to the copied files. */
export interface Inventory {
  /** Files and folders for Ansible to read. */
  sources: string[];
  /** Where its group_vars and host_vars are. */
  folders: string[];
  /** The program or ansible.cfg named it. */
  isNamed: boolean;
}

const usualName = /^(hosts|inventory)(\.(ini|ya?ml))?$/;

/** The settings in ansible.cfg's [defaults]. */
export function defaultsIn(root: string): Map<string, string> {
  const path = join(root, "ansible.cfg");
  const text = fs.existsSync(path) ? cleanText(path) : "";
  const section = text.split(/^\s*(?=\[)/m).find((part) => part.startsWith("[defaults]")) ?? "";
  const settings = section.split(/[\r\n]+/).flatMap((line): [string, string][] => {
    const [, name, , value] = /^\s*(\w+)\s*[=:]\s*(["']?)(.*?)\2\s*(\s;.*)?$/.exec(line) ?? [];
    return name && value ? [[name.toLowerCase(), value]] : [];
  });
  return new Map(settings);
}

/** `paths` must exist. */
export function namedInventory(paths: string[], root: string): Inventory {
  const folderOf = (path: string): string => (fs.statSync(join(root, path)).isDirectory() ? path : posix.dirname(path));
  return { sources: paths, folders: [...new Set(paths.map(folderOf))], isNamed: true };
}

/** The inventory that a person would give with -i, where the folder has only one. */
export function evidentInventory(entries: Entry[], playbook: string): Inventory {
  const sourcesIn = (folder: string): string[] =>
    entries
      .filter(
        ({ name, type }) => type !== "folder" && posix.dirname(name) === folder && usualName.test(posix.basename(name)),
      )
      .map(({ name }) => name)
      .filter((name) => name !== playbook);
  const besideVariables = entries
    .filter(({ name }) => /(^|\/)(group|host)_vars$/.test(name))
    .filter(({ name }) => !/(^|\/)(\.[^/]+|roles|collections|ansible_collections|molecule|tests?)\//.test(name))
    .map(({ name }) => posix.dirname(name))
    // Ansible finds those beside the playbook by itself.
    .filter((folder) => folder !== posix.dirname(playbook));
  const withHosts = [".", "inventory"].filter((folder) => sourcesIn(folder).length > 0);
  const folders = [...new Set(besideVariables.length > 0 ? besideVariables : withHosts.slice(-1))];
  if (folders.length <= 1) return { sources: folders.flatMap(sourcesIn), folders, isNamed: false };
  throw new ChangeoverError(`The playbook's folder has variables for several inventories: ${folders.join(", ")}.`, {
    fix: `Choose one, as in { inventory: ${JSON.stringify(sourcesIn(folders[0] as string)[0] ?? folders[0])} }.`,
  });
}

/** An inventory of `host` alone. It is in `groups`, in those that the listing has it in, and in all above them. */
export function inventoryOf(host: string, settings: object, groups: readonly string[], listing: Listing): string {
  const listed = Object.keys(listing).filter((name) => name !== "ungrouped" && listing[name]?.hosts?.includes(host));
  const own = new Set([...groups, ...listed]);
  const all = new Set(["all", ...own]);
  for (const group of all)
    for (const name of Object.keys(listing)) if (listing[name]?.children?.includes(group)) all.add(name);
  const variables = { ...listing._meta?.hostvars?.[host], ...settings };
  const described = [...all].map((name) => {
    const children = listing[name]?.children?.filter((child) => all.has(child)) ?? [];
    return [
      name,
      {
        vars: listing[name]?.vars ?? {},
        children: Object.fromEntries(children.map((child) => [child, null])),
        hosts: name === "all" ? { [host]: variables } : own.has(name) ? { [host]: null } : {},
      },
    ];
  });
  return JSON.stringify(Object.fromEntries(described));
}

/** Whether a variable of the inventory or of a group would have the play run somewhere else than on the server. */
export function choosesConnection(entries: Entry[], root: string, listing: Listing): boolean {
  const files = entries.filter(({ name, type }) => type !== "folder" && /(^|\/)group_vars\//.test(name));
  const texts = files.map(({ name }) => join(root, name)).filter((path) => fs.statSync(path).isFile());
  return [JSON.stringify(listing), ...texts.map((path) => fs.readFileSync(path, "latin1"))].some((text) =>
    text.includes("ansible_connection"),
  );
}
