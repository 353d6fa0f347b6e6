// Where a generation's server is, as far as the stack knows.
import { addressesIn, translated } from "../addresses";
import { isRecord, type Json, mapSecrets } from "../data";
import type { Generation } from "../state";
import type { Stored } from "./stored";
import { blinded } from "./values";

type Values = Record<string, Json>;

/** The connection that a generation was sealed with. */
export function storedLogin({ seal }: Generation): Json | undefined {
  return seal?.host ?? seal?.login;
}

/** The address of its login, or else the likeliest one that the cloud gave a resource of it. */
export function addressOf(stored: Stored, generation: Generation): string | undefined {
  const { moved = {} } = generation;
  const login = mapSecrets(storedLogin(generation), () => "[secret]");
  const host = isRecord(login) ? login.host : undefined;
  if (typeof host === "string") return moved[host] === "" ? undefined : translated(host, moved);
  const addresses = stored
    .placementOf(generation)
    .resources.filter(({ custom, external }) => custom && !external)
    .flatMap(({ inputs = {}, outputs = {} }) => Object.entries(addressesIn(blinded(outputs) as Values, inputs)));
  const rank = ([key, address]: [string, string]): number =>
    Number(/private|internal/i.test(key)) * 2 + Number(!/^[\d.]+$/.test(address));
  return addresses.sort((a, b) => rank(a) - rank(b))[0]?.[1];
}
