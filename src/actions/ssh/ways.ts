// The ways to reach the machine of a stored step: with the login that it was stored with, and with today's.
import { canonical, hasUnknown, isRecord } from "../../core/data";
import { type Connection, type StoredConnection, todayKey } from "./connection";

/** What says who logs in, as opposed to where. */
type Login = Pick<Connection, "user" | "privateKey" | "passphrase" | "certificate" | "agent" | "configFile">;

function loginOf({ user, privateKey, passphrase, certificate, agent, configFile }: Connection): Login {
  return { user, privateKey, passphrase, certificate, agent, configFile };
}

function distinct<T>(items: T[]): T[] {
  return [...new Map(items.map((item) => [canonical(item), item])).values()];
}

/**
 * Connections to try in turn, all to the stored address, port and host key. The stored login comes first, since the step
 * was written for its user. Today's jump host comes first, since the stored one may be gone. Another route could lead to
 * another machine at the same private address, so it is offered only if the host key `isKnown`.
 */
export function waysToReach(connection: StoredConnection, isKnown: boolean): Connection[] {
  const { [todayKey]: offered, ...stored } = connection;
  if (!offered) return [stored];
  const today = offered.filter((each) => isRecord(each as unknown));
  const logins = distinct([stored, ...today].map(loginOf)).filter((login) => !hasUnknown(login));
  const storedJump = stored.jump && { ...stored.jump, [todayKey]: today.flatMap(({ jump }) => jump ?? []) };
  const [first] = today;
  const routes: (Connection | undefined)[] = [storedJump];
  if (isKnown && first && !hasUnknown(first.jump) && canonical(first.jump) !== canonical(stored.jump)) {
    if (first.jump) routes.unshift(first.jump);
    else routes.push(undefined);
  }
  return routes.flatMap((jump) => logins.map((login) => ({ ...stored, ...login, jump })));
}
