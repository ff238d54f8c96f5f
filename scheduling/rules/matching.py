"""Which of our clusters each hub member is. When in doubt, nothing is linked."""

import re
from collections import defaultdict
from collections.abc import Container, Sequence
from dataclasses import dataclass
from ipaddress import ip_address
from itertools import chain, count
from urllib.parse import urlsplit

from scheduling.rules.text import first_few

NO_CONTEXT = "No kubeconfig context leads to it, so we know only what its hub says."
IN_CLUSTER = "in-cluster"  # The context of our own pod's service account.
_SERVICE_NAME = re.compile(r"kubernetes(\.default.*)?|.+\.svc(\.cluster\.local)?\.?")
_STRENGTH = ("name", "server", "uid", "admin")
_CLOUD_CONTEXT = re.compile(
    r"arn:aws[^:]*:eks:[^:]*:[^:]*:cluster/(.+)|gke_[^_]+_[^_]+_(.+)|(?:.+@)?(.+?)\.[^.]+\.eksctl\.io"
)


@dataclass(frozen=True, slots=True)
class KnownCluster:
    id: int
    name: str
    server: str
    stands_for: int  # Its own id, or that of the first context for the same cluster.
    uid: str = ""
    has_context: bool = True  # Without one, its name and server may be another cluster's by now.


@dataclass(frozen=True, slots=True)
class Match:
    cluster: int | None = None
    by: str = ""  # "admin", "uid", "server" or "name".
    ambiguity: str = ""


@dataclass(frozen=True, slots=True)
class KnownMember:
    id: int
    hub: tuple[int, str]  # The hub's cluster and its flavor.
    names: tuple[str, ...]
    servers: tuple[str, ...] = ()
    chosen: int | None = None  # An admin's link.
    uid: str = ""  # Of its cluster, as the hub records it.
    earlier: Match | None = None  # What it was linked to until now.
    uid_is_certain: bool = False  # Otherwise it may be any id, and one that we do not know proves nothing.


def match_members(members: Sequence[KnownMember], clusters: Sequence[KnownCluster]) -> dict[int, Match]:
    """Takes the members of every hub, since two hubs may use one name for different clusters."""
    by_uid = {cluster.uid: cluster.stands_for for cluster in clusters if cluster.uid}
    by_server: defaultdict[str, set[int]] = defaultdict(set)
    by_name: defaultdict[str, set[int]] = defaultdict(set)
    for cluster in clusters:
        if not cluster.has_context:
            continue
        if cluster.name != IN_CLUSTER:
            by_server[_normal(cluster.server)].add(cluster.stands_for)
        by_name[cluster.name].add(cluster.stands_for)
        if cloud := _CLOUD_CONTEXT.fullmatch(cluster.name):
            by_name[next(filter(None, cloud.groups()))].add(cluster.stands_for)
    by_server.pop("", None)
    names = {cluster.id: cluster.name for cluster in clusters}
    identified = set(by_uid.values())

    def first_guess(member: KnownMember) -> Match:
        if member.chosen is not None:
            return Match(member.chosen, "admin")
        if member.uid in by_uid:
            return Match(by_uid[member.uid], "uid")
        others = identified if member.uid and member.uid_is_certain else set()
        servers = [server for server in map(_normal, member.servers) if server]
        at_server = {cluster for server in servers for cluster in by_server.get(server, ())} - others
        named = {cluster for name in member.names for cluster in by_name.get(name, ())} - others
        # A link follows its cluster when the name goes to another.
        if (earlier := member.earlier) and not at_server and earlier.cluster not in named:
            still_stands = earlier.by == "name" or (earlier.by == "server" and servers)
            if still_stands and earlier.cluster in identified and earlier.cluster not in others:
                return earlier
        for by, found in (("server", at_server), ("name", named)):
            if len(found) > 1:
                return Match(ambiguity=f"Its {by} fits several clusters: {first_few(names[each] for each in found)}.")
            if found:
                return Match(found.pop(), by)
        return Match()

    guesses = {member.id: first_guess(member) for member in members}
    claimants: defaultdict[int | None, list[KnownMember]] = defaultdict(list)
    for member in members:
        claimants[guesses[member.id].cluster].append(member)

    def settled(member: KnownMember) -> Match:
        guess = guesses[member.id]
        if guess.cluster is None or guess.by == "admin":
            return guess
        for rival in claimants[guess.cluster]:
            if rival is not member and _contests(rival, guesses[rival.id].by, member, guess.by):
                return Match(
                    ambiguity=f"Its {guess.by} fits cluster {names[guess.cluster]}, but so does another member."
                )
        return guess

    return {member.id: settled(member) for member in members}


def uids_differ(one: str, other: str) -> bool:
    """An unknown uid differs from none. Two clusters whose uids differ never merge."""
    return bool(one and other) and one != other


def name_for_member(hub: str, namespace: str, name: str, alias: str, taken: Container[str]) -> str:
    """What to call a member that has no context: the shortest name that is free."""
    full = "/".join(filter(None, (hub, namespace, name)))
    candidates = chain(
        filter(None, (alias, name, f"{hub}/{name}", full)), (f"{full} ({number})" for number in count(2))
    )
    return next(candidate for candidate in candidates if candidate not in taken)


def _contests(rival: KnownMember, rival_by: str, member: KnownMember, by: str) -> bool:
    if rival.hub == member.hub:
        return _STRENGTH.index(rival_by) >= _STRENGTH.index(by)
    # One cluster can belong to two hubs, but a name alone does not show that it does.
    return by == "name" and rival.hub[0] != member.hub[0]


def _normal(server: str) -> str:
    try:
        url = urlsplit(server if "://" in server else f"https://{server}")
        port = url.port or (443 if url.scheme == "https" else 80)
    except ValueError:
        return ""
    if not url.hostname or _is_in_cluster(url.hostname, port):
        return ""
    return f"{url.hostname}:{port}{url.path.rstrip('/')}"


def _is_in_cluster(host: str, port: int) -> bool:
    """Agents often record the address of the `kubernetes` Service, which many clusters share."""
    try:
        address = ip_address(host)
    except ValueError:
        return bool(_SERVICE_NAME.fullmatch(host))
    # It is the first of the Service range, such as 10.96.0.1, 172.20.0.1 or GKE's 34.118.224.1.
    return port == 443 and address.packed[-1] == 1
