// The host keys that the stack has pinned, beyond those in the seals of its generations.
import { createHash } from "node:crypto";
import { translated } from "../core/addresses";
import { own } from "../core/data";
import { machinesAt } from "../core/stack/machines";
import { wordsIn } from "../core/stack/mentions";
import { type Stored, typeOfGeneration } from "../core/stack/stored";
import type { Exchange } from "../core/stack/update";
import { typeOf, types } from "../core/stack/urn";

/** An entry of the journal. The last of each name counts. */
export interface HostKeyEntry {
  kind: "hostKey";
  name: string;
  /** Lines of a known_hosts file. */
  keys: string;
  /** A digest of the resources that stood behind the address. */
  machines: string;
}

export interface HostKeyJournal {
  entries: readonly { kind: string }[];
  add(entry: HostKeyEntry): void;
}

/** Answers the program of one update. A command that holds no lock has no `journal`, and pins nothing. */
export class StackHostKeys {
  constructor(
    private readonly journal: HostKeyJournal | undefined,
    private readonly stored: Stored,
    private readonly update: Pick<Exchange, "registrations">,
  ) {}

  get(name: string, host: string): string | undefined {
    const place = this.placeOf(host);
    const entry = this.lastEntry(name);
    if (!place || entry?.machines !== place.machines) return own(place?.sealed, name);
    // An address that is managed by hand may lead to whichever generation is live.
    return place.isForeign ? entry.keys + this.keysOfGenerations() : entry.keys;
  }

  set(name: string, host: string, keys: string): void {
    const place = this.placeOf(host);
    const entry = this.lastEntry(name);
    if (!place || (entry?.machines === place.machines && entry.keys === keys)) return;
    this.journal?.add({ kind: "hostKey", name, keys, machines: place.machines });
  }

  private lastEntry(name: string): HostKeyEntry | undefined {
    const entries = (this.journal?.entries ?? []) as readonly HostKeyEntry[];
    return entries.findLast((entry) => entry.kind === "hostKey" && entry.name === name);
  }

  /** Nothing for the server of a generation that is still being built, whose own steps pin its key. */
  private placeOf(host: string): { machines: string; isForeign: boolean; sealed?: Record<string, string> } | undefined {
    const { checkpoint, state } = this.stored;
    const { identity, generations } = machinesAt(host, checkpoint, this.update.registrations.values());
    const holders = generations.map((type) => state.generations.find((each) => typeOfGeneration(each) === type));
    if (holders.some((holder) => !holder?.seal)) return undefined;
    const [holder] = holders.length === 1 ? holders : [];
    return {
      machines: createHash("sha256").update(identity).digest("hex").slice(0, 16),
      isForeign: identity === "",
      sealed: translated(holder?.seal?.memory, holder?.moved),
    };
  }

  private keysOfGenerations(): string {
    const stored = this.stored.state.generations.map(({ seal }) => seal?.memory);
    const sealedNow = [...this.update.registrations.values()].filter(({ urn }) => typeOf(urn) === types.seal);
    const texts = wordsIn([stored, sealedNow.map(({ inputs }) => inputs)]);
    return [...new Set(texts.join(" ").match(/\* [\w@.-]+ AAAA[\w+/=]+/g))].map((line) => `${line}\n`).join("");
  }
}
