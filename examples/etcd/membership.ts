// How a server enters and leaves an etcd cluster. Any of these scripts may run twice.
import { type Action, type Cluster, sh, ssh } from "changeover";
import { root } from "../web-fleet/droplet";

export interface Member {
  name: string;
  /** For SSH. */
  host: string;
  /** In the private network. etcd listens only there, with no TLS. */
  address: string;
}

const peerUrl = ({ address }: Member): string => `http://${address}:2380`;
export const clientUrl = ({ address }: Member): string => `http://${address}:2379`;

/** Runs a script on the first of `servers`, with etcdctl pointed at that server. */
function on([server]: Member[], script: string): Action {
  if (!server) throw new Error("The cluster has no member to work through.");
  return ssh.run(root(server.host), script, { env: { ETCDCTL_API: "3", ETCDCTL_ENDPOINTS: clientUrl(server) } });
}

/** Sets $id, and $learner to true or false. Both are empty if the cluster does not know this member. */
function lookUp(member: Member): string {
  return sh`
    list=$(etcdctl member list)
    read -r id learner <<<"$(awk -F ', ' -v url=${peerUrl(member)} '$4 == url { print $1, $6 }' <<<"$list")"`;
}

function start(self: Member, all: Member[], state: "new" | "existing"): Action[] {
  const settings = `ETCD_NAME=${self.name}
ETCD_DATA_DIR=/var/lib/etcd/${self.name}
ETCD_LISTEN_PEER_URLS=${peerUrl(self)}
ETCD_INITIAL_ADVERTISE_PEER_URLS=${peerUrl(self)}
ETCD_LISTEN_CLIENT_URLS=${clientUrl(self)}
ETCD_ADVERTISE_CLIENT_URLS=${clientUrl(self)}
ETCD_INITIAL_CLUSTER=${all.map((member) => `${member.name}=${peerUrl(member)}`).join(",")}
ETCD_INITIAL_CLUSTER_STATE=${state}
`;
  return [ssh.write(root(self.host), "/etc/default/etcd", settings), on([self], "systemctl restart etcd")];
}

export const health = (member: Member): Action => on([member], "etcdctl endpoint health");

export const cluster: Cluster<Member> = {
  bootstrap: (self, peers) => start(self, peers, "new"),
  // A learner has no vote until it has caught up, so a join that is cut short costs no quorum.
  join: (self, peers) => [
    on(
      peers,
      lookUp(self) + sh`; [ -n "$id" ] || etcdctl member add ${self.name} --learner --peer-urls ${peerUrl(self)}`,
    ),
    ...start(self, [self, ...peers], "existing"),
    on(peers, `${lookUp(self)}; [ "$learner" = false ] || etcdctl member promote "$id"`),
  ],
  leave: (self, peers) => on(peers, `${lookUp(self)}; [ -z "$id" ] || etcdctl member remove "$id"`),
  // etcd refuses a change until its members have been connected for five seconds.
  retries: 30,
  timeout: "2m",
};
