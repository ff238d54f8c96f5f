import pytest

from scheduling.installed import HUBS_WITH_CERTAIN_UIDS
from scheduling.rules.matching import KnownCluster, KnownMember, Match, match_members, name_for_member

IN_CLUSTER = [
    *("https://10.96.0.1:443", "https://34.118.224.1", "https://[fd00:10:96::1]:443", "https://kubernetes"),
    *("https://kubernetes.default.svc", "https://karmada-apiserver.karmada-system.svc.cluster.local:5443"),
]
CLUSTERS = [
    KnownCluster(1, "east", "https://east.example:443/", 1, "uid-east"),
    KnownCluster(2, "arn:aws:eks:us-west-2:111122223333:cluster/west", "https://w.example", 2, "uid-west"),
    KnownCluster(3, "gke_project_europe-west1_north", "https://n.example", 3),
    KnownCluster(4, "gke_project_europe-west1_twin", "https://t1.example", 4),
    KnownCluster(5, "gke_other_europe-west1_twin", "https://t2.example", 5),
    KnownCluster(6, "east-viewer", "https://east.example", 1, "uid-east"),
    KnownCluster(7, "in-cluster", "https://10.96.0.129:443", 7, "uid-hub"),
    KnownCluster(8, "gone", "https://gone.example", 8, "uid-gone", has_context=False),
    *(KnownCluster(20 + n, f"inside-{n}", server, 20 + n, f"uid-{n}") for n, server in enumerate(IN_CLUSTER)),
    KnownCluster(9, "on-premises", "https://10.0.0.1:6443", 9),
]
AMBIGUOUS = "ambiguous"


def member(name, server=None, *, hub=10, flavor="karmada", alias="", **known):
    known["uid_is_certain"] = flavor in HUBS_WITH_CERTAIN_UIDS
    return {"hub": (hub, flavor), "names": (name, alias), "servers": (server,) if server else (), **known}


CASES = {
    "by name": ([member("east")], [1]),
    "the server outranks the name": ([member("east", "https://W.example:443")], [2]),
    "a server that we do not know falls back to the name": ([member("east", "https://10.0.0.1")], [1]),
    "the name inside an EKS or GKE context": ([member("west"), member("north")], [2, 3]),
    "Clusternet's label": ([member("clusternet-cluster-x7", alias="east")], [1]),
    "two contexts for one cluster are no ambiguity": ([member("x", "https://east.example")], [1]),
    **{f"{server} names no cluster": ([member("x", server)], [None]) for server in IN_CLUSTER},
    "nor does the address of our own service account": ([member("x", "https://10.96.0.129")], [None]),
    "an address that only looks like those": ([member("x", "https://10.0.0.1:6443")], [9]),
    "the uid outranks the server and the name": ([member("north", "https://east.example", uid="uid-west")], [2]),
    "a uid settles it": (
        [member("a", "https://w.example"), member("b", "https://w.example", uid="uid-west")],
        [AMBIGUOUS, 2],
    ),
    "two members of one uid": ([member("a", uid="uid-west"), member("b", uid="uid-west")], [AMBIGUOUS, AMBIGUOUS]),
    "another uid rules the name and the server out": ([member("east", "https://w.example", uid="other")], [None]),
    "unless we cannot read the cluster's": ([member("north", uid="other")], [3]),
    "OCM's claim is a uid that we know": ([member("east", flavor="ocm", uid="uid-west")], [2]),
    "OCM's claim is some other id": ([member("east", flavor="ocm", uid="other")], [1]),
    "a cluster without a context is found by its uid": ([member("east", uid="uid-gone")], [8]),
    "but not by its name or server": ([member("gone", "https://gone.example")], [None]),
    "a link outlasts the name": ([member("east", earlier=Match(2, "name"))], [2]),
    "but not a server that says otherwise": ([member("x", "https://east.example", earlier=Match(2, "name"))], [1]),
    "a link by an in-cluster address is undone": ([member("x", IN_CLUSTER[0], earlier=Match(7, "server"))], [None]),
    "an admin's link ends when it is withdrawn": ([member("east", earlier=Match(2, "admin"))], [1]),
    "a junk server": ([member("east", "https://[:bad")], [1]),
    "no match": ([member("south")], [None]),
    "a name that fits two clusters": ([member("twin")], [AMBIGUOUS]),
    "two members of one name": ([member("east"), member("east")], [AMBIGUOUS, AMBIGUOUS]),
    "a server settles it": ([member("east"), member("east", "https://east.example")], [AMBIGUOUS, 1]),
    "one name on two hubs": ([member("east"), member("east", hub=11)], [AMBIGUOUS, AMBIGUOUS]),
    "one server on two hubs": ([member("a", "https://w.example"), member("b", "https://w.example", hub=11)], [2, 2]),
    "an admin outranks all": ([member("twin", chosen=1), member("x", "https://east.example")], [1, AMBIGUOUS]),
}


@pytest.mark.parametrize(("members", "expected"), CASES.values(), ids=list(CASES))
def test_matching(members, expected):
    matches = match_members([KnownMember(number, **each) for number, each in enumerate(members)], CLUSTERS)
    assert [AMBIGUOUS if match.ambiguity else match.cluster for match in matches.values()] == expected
    assert not any(match.ambiguity and match.cluster for match in matches.values())


def test_a_member_gets_the_shortest_free_name():
    taken = set()
    for expected in ("east", "hub/east", "hub/ns/east", "hub/ns/east (2)"):
        assert name_for_member("hub", "ns", "east", "", taken) == expected
        taken.add(expected)
