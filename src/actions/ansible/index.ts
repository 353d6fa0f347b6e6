import { posix } from "node:path";
import type * as pulumi from "@pulumi/pulumi";
import { ChangeoverError } from "../../core/errors";
import type { Action, Inputs } from "../../steps/action";
import { type Entry, entriesOf, type Files } from "../../steps/files";
import { anything, fields, filled, listOf, mapOf, matching, optional, source, text } from "../arguments";
import { builtIn } from "../built-in";
import { variableName } from "../script";
import { type Connection, connection, sudo } from "../ssh/connection";
import { onServer } from "../ssh/server";
import { privateFolder } from "../watchdog";
import { Play, type PlaybookOptions } from "./play";
import type { PlaybookResult } from "./transcript";

export type { PlaybookOptions, PlaybookResult };

interface Args {
  connection: Connection;
  files: Files;
  options?: PlaybookOptions;
}

const play = builtIn<Args, PlaybookResult>("ansible.playbook", {
  rules: {
    connection,
    files: source,
    options: optional(
      fields(
        {},
        {
          playbook: filled,
          inventory: filled,
          vars: mapOf(variableName, anything),
          secretVars: mapOf(variableName, text),
          groups: listOf(matching("a group's name", /^\w[\w.-]*$/)),
          tags: listOf(matching("one tag", /^[^,\0]+$/)),
          sudo,
        },
      ),
    ),
  },
  fingerprint: ({ connection, files, options }) => ({
    host: connection.host,
    files,
    playbook: options?.playbook,
    inventory: options?.inventory,
    vars: options?.vars,
    groups: options?.groups,
    tags: options?.tags,
    sudo: options?.sudo,
  }),
  writes: ({ options }) => options?.secretVars,
  async run(args, context) {
    for (const secret of Object.values(args.options?.secretVars ?? {}).filter(Boolean)) {
      // Ansible prints results as JSON.
      for (const form of [secret, JSON.stringify(secret).slice(1, -1)]) context.mask(form);
    }
    const entries = entriesOf(args.files);
    const playbook = choose(args, entries);
    const folder = privateFolder();
    try {
      return await onServer(args.connection, context, (server) =>
        new Play(server, folder.path, entries, playbook, args.options ?? {}).run(),
      );
    } finally {
      folder.remove();
    }
  },
});

function choose({ files, options }: Args, entries: Entry[]): string {
  const names = entries.filter((entry) => entry.type !== "folder").map((entry) => entry.name);
  const top = files.type === "file" ? names : names.filter((name) => /^[^/]+\.ya?ml$/.test(name));
  const given = options?.playbook && posix.normalize(options.playbook.replaceAll("\\", "/")).normalize("NFC");
  const usual = top.length === 1 ? top : ["site.yml", "site.yaml", "playbook.yml", "playbook.yaml"];
  const playbook = (given ? [given] : usual).find((name) => names.includes(name));
  if (playbook) return playbook;
  throw new ChangeoverError(`${files.path} has no playbook named ${given || "site.yml or playbook.yml"}.`, {
    fix: `Set the playbook option to a path inside it${top.length > 0 ? `, such as ${top.slice(0, 5).join(" or ")}` : ""}.`,
  });
}

/** Provisioning with Ansible, which must be installed on this machine. */
export const ansible = {
  /** Runs a playbook on one server. `files` holds the playbook with its roles, so a change to either rebuilds. */
  playbook(
    connection: Inputs<Connection>,
    files: pulumi.Input<Files>,
    options?: Inputs<PlaybookOptions>,
  ): Action<PlaybookResult> {
    return play({ connection, files, options });
  },
};
