from datetime import timedelta

import pytest

from dashboard.demo import manifests as m
from scheduling.installed import FINDING_RULES
from scheduling.integrations.koordinator.expiry import due_at, go_duration
from scheduling.integrations.koordinator.reservation import RESERVATIONS
from scheduling.kinds.common.meta import Unreadable
from scheduling.kinds.persistent_volume_claim import Claim
from scheduling.kinds.pod import PODS
from scheduling.rules.findings.base import FindingInputs, find
from scheduling.rules.pod_changes import pod_changes, usage_by_namespace
from scheduling.rules.redact import redacted
from scheduling.rules.usage import capacity, compute_usage
from tests.rules.builders import MINUTE, NOW, SECOND, node, read, snapshot, stored

HOUR = timedelta(hours=1)
N1 = node("n1")
BATCH = stored(m.reservation("batch", node="n1", requests={"cpu": "4"}))
SET = stored(m.statefulset("db"))


def cpu(amount, name="c", **fields):
    return m.container(name, {"cpu": amount}, **fields)


def sidecar(amount):
    return cpu(amount, "sidecar", restartPolicy="Always")


def resized(amount, allocated, reason=None):
    status = {"name": "c", "resources": {"requests": {"cpu": amount}}, "allocatedResources": {"cpu": allocated}}
    conditions = [m.condition("PodResizePending", True, reason)] if reason else []
    return {"containerStatuses": [status], "conditions": conditions}


REQUESTS = {
    "containers add up": ({"containers": [cpu("1"), cpu("250m", "d")]}, {}, 1250),
    "the sum is rounded, not each part": ({"containers": [cpu("100u"), cpu("100u", "d")]}, {}, 1),
    "a large init container wins": ({"containers": [cpu("1")], "initContainers": [cpu("3", "i")]}, {}, 3000),
    "a sidecar before it runs beside it": (
        {"containers": [cpu("1")], "initContainers": [sidecar("500m"), cpu("3", "i")]},
        {},
        3500,
    ),
    "a sidecar after it does not": (
        {"containers": [cpu("1")], "initContainers": [cpu("3", "i"), sidecar("1")]},
        {},
        3000,
    ),
    "pod level replaces, overhead adds": (
        {"containers": [cpu("1")], "resources": {"requests": {"cpu": "2"}}, "overhead": {"cpu": "100m"}},
        {},
        2100,
    ),
    "a shrink counts until it is done": ({"containers": [cpu("1")]}, resized("2", "1"), 2000),
    "a deferred growth counts": ({"containers": [cpu("4")]}, resized("1", "1", "Deferred"), 4000),
    "an infeasible growth does not": ({"containers": [cpu("400")]}, resized("1", "2", "Infeasible"), 2000),
}


@pytest.mark.parametrize(("spec", "status", "expected"), REQUESTS.values(), ids=list(REQUESTS))
def test_pod_requests(spec, status, expected):
    assert read(PODS, m.pod("p", node="n1", **spec) | {"status": status}).requests == {"cpu": expected, "pods": 1}


def owner(name="batch-0", node="n1", requests=None, **fields):
    requests = requests or {"cpu": "1", "memory": "1Gi"}
    return m.pod(name, node=node, requests=requests, annotations=m.charged_to(BATCH), **fields)


def test_a_reservation_holds_what_its_owners_leave():
    cluster_usage = compute_usage(snapshot([N1], [owner()], [BATCH]))
    assert (cluster_usage.balances["batch"].allocated, cluster_usage.balances["batch"].remaining) == (
        {"cpu": 1000},
        {"cpu": 3000},
    )
    assert cluster_usage.nodes["n1"].used == {"cpu": 4000, "memory": 2**30, "pods": 1}
    assert cluster_usage.nodes["n1"].reserved == {"cpu": 3000, "memory": 0, "pods": 0}


def test_owners_may_take_more_than_was_reserved_and_a_node_more_than_it_has():
    cluster_usage = compute_usage(snapshot([N1], [owner(requests={"cpu": "9"})], [BATCH]))
    assert cluster_usage.balances["batch"].remaining == {"cpu": 0}
    assert cluster_usage.nodes["n1"].free["cpu"] == -1000
    assert capacity(cluster_usage).free["cpu"] == 0


@pytest.mark.parametrize("pod", [owner(node=None), owner(node="n2"), owner(phase="Succeeded"), owner(phase="Failed")])
def test_who_is_never_counted(pod):
    assert compute_usage(snapshot([N1, node("n2")], [pod], [BATCH])).balances["batch"].allocated == {"cpu": 0}


def test_a_claim_on_an_earlier_reservation_of_the_same_name_is_not_counted():
    assert not compute_usage(snapshot([N1], [owner()], [stored(BATCH, uid="another")])).balances["batch"].owners


@pytest.mark.parametrize("phase", ["Pending", "Waiting", "Succeeded", "Failed"])
def test_only_an_available_reservation_holds_room(phase):
    reservation = stored(m.reservation("r", node="n1", phase=phase))
    assert compute_usage(snapshot([N1], [], [reservation])).nodes["n1"].used["cpu"] == 0


def test_a_failed_read_of_reservations_frees_nothing():
    before = compute_usage(snapshot([N1], [], [BATCH]))
    assert compute_usage(snapshot([N1], [], None), before).nodes["n1"].reserved["cpu"] == 4000


def test_free_capacity_leaves_out_nodes_that_take_no_pods():
    pods = [m.pod(name, namespace="team", node="down", requests={"cpu": "1"}) for name in "ab"]
    cluster_usage = compute_usage(snapshot([N1, node("down", "False"), node("shut", cordoned=True)], pods))
    assert (capacity(cluster_usage).allocatable["cpu"], capacity(cluster_usage).free["cpu"]) == (24000, 8000)
    assert usage_by_namespace({}, pod_changes({}, cluster_usage.nodes)) == {"team": {"cpu": 2000, "pods": 2}}


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("90m", 5400),
        ("24h0m0s", 86400),
        ("0", 0),
        ("1.5h", 5400),
        ("1d", None),
        ("", None),
        ("5", None),
        ("9" * 30 + "h", None),
    ],
)
def test_go_durations(text, seconds):
    assert go_duration(text) == (None if seconds is None else seconds * SECOND)


@pytest.mark.parametrize(
    ("ttl", "expires", "due"),
    [("2h", None, 2), ("2h", 1, 1), ("2h", 3, 2), ("0s", 1, None), ("1d", 1, None), (None, 1, 1), (None, None, None)],
)
def test_a_reservation_is_due_at_the_earlier_limit(ttl, expires, due):
    manifest = stored(m.reservation("r", ttl=ttl, expires=expires and m.timestamp(NOW + expires * HOUR)))
    assert due_at(read(RESERVATIONS, manifest)) == (due and NOW + due * HOUR)


def reported(allocated, *owners):
    status = {"allocated": allocated, "currentOwners": [{"name": name, "uid": f"uid-{name}"} for name in owners]}
    return BATCH | {"status": BATCH["status"] | status}


def orphan(name="db-0", claims=("data-db-0",), owner=SET, **fields):
    return m.pod(name, claims=claims, owner=owner, **fields)


def terminating(deadline):
    return stored(m.pod("p", node="n1"), deletionTimestamp=m.timestamp(deadline))


def annotated(text):
    return m.pod("p", node="n1", annotations={m.RESERVATION_ANNOTATION: text})


def reservation(**fields):
    return stored(m.reservation("r", **{"node": "n1", **fields}), creationTimestamp=m.timestamp(NOW - HOUR))


FINDINGS = {
    "an orphan": ({"pods": [orphan()]}, [("missing_claim", True)]),
    "its claim exists": (
        {"pods": [orphan()], "claims": {"default/data-db-0": Claim(namespace="default", name="x")}},
        [],
    ),
    "claims cannot be read": ({"pods": [orphan()], "claims": None}, []),
    "its claim is there but odd": (
        {
            "pods": [orphan()],
            "unreadable": (
                Unreadable(kind="persistentvolumeclaims", namespace="default", name="data-db-0", problem="x"),
            ),
        },
        [("unreadable", False)],
    ),
    "a bound pod is no orphan": ({"pods": [orphan(node="n1")]}, []),
    "a bare pod": ({"pods": [orphan(owner=None)]}, [("missing_claim", False)]),
    "a claim from no template": ({"pods": [orphan(claims=["data-db-0", "shared"])]}, [("missing_claim", False)]),
    "another operator's StatefulSet": (
        {"pods": [orphan(owner=SET | {"apiVersion": "apps.kruise.io/v1beta1"})]},
        [("missing_claim", False)],
    ),
    "a pod on a deleted node": ({"pods": [m.pod("p", node="gone")]}, [("node_gone", False)]),
    "terminating in time": ({"pods": [terminating(NOW + MINUTE)]}, []),
    "past its deadline": ({"pods": [terminating(NOW - MINUTE)]}, [("stuck_terminating", False)]),
    "books that agree": (
        {"pods": [owner()], "reservations": [reported({"cpu": "1000m", "memory": "0"}, "batch-0")]},
        [],
    ),
    "other numbers": ({"pods": [owner()], "reservations": [reported({"cpu": 2}, "batch-0")]}, [("drift", False)]),
    "other owners": ({"pods": [owner()], "reservations": [reported({"cpu": "1"}, "batch-9")]}, [("drift", False)]),
    "a leak": ({"pods": [owner(node=None)], "reservations": [BATCH]}, [("unbound_claim", False)]),
    "a claim from another node": ({"pods": [owner(node="n2")], "reservations": [BATCH]}, [("bad_claim", False)]),
    "a claim on a reservation that is gone": ({"pods": [owner()]}, []),
    **{
        f"the annotation {text[:9]!r}": ({"pods": [annotated(text)]}, [("bad_claim", False)])
        for text in ("", "{", "[]", '{"name":"batch"}', '{"uid":7}', '{"x":' + "[" * 100_000)
    },
    "within its ttl": ({"reservations": [reservation(ttl="1h")]}, []),
    "past its ttl": ({"reservations": [reservation(ttl="59m")]}, [("overdue", True)]),
    "failed": ({"reservations": [reservation(phase="Failed")]}, [("overdue", True)]),
    "used once, as it was meant to be": ({"reservations": [reservation(phase="Succeeded", ttl="1m")]}, []),
    "a junk ttl": ({"reservations": [reservation(ttl="1d")]}, [("unreadable", False)]),
    "its node is gone": ({"reservations": [reservation(node="gone")]}, [("node_gone", True)]),
    "it is not scheduled yet": ({"reservations": [reservation(node=None)]}, []),
}


@pytest.mark.parametrize(("objects", "expected"), FINDINGS.values(), ids=list(FINDINGS))
def test_findings(objects, expected):
    cluster_usage = compute_usage(snapshot([N1, node("n2")], **objects))
    groups = find(FINDING_RULES, FindingInputs(cluster_usage), NOW)
    assert [(each.kind, each.deletable) for group in groups.values() for each in group or ()] == expected


def test_a_kept_manifest_holds_no_secret():
    probe = {"exec": {"command": ["hush"]}, "httpGet": {"httpHeaders": [{"name": "Authorization", "value": "hush"}]}}
    container = m.container(
        command=["hush"], args=["hush"], env=[{"name": "KEY", "value": "hush"}], livenessProbe=probe
    )
    annotations = {
        "kubectl.kubernetes.io/last-applied-configuration": "hush",
        "some.tool/copy": '{"env":[{"value":"hush"}]}',
        "team": "payments",
    }
    pod = m.pod("p", containers=[container], initContainers=[container], annotations=annotations, labels={"args": "x"})
    for manifest in (pod, m.reservation("r", template=pod)):
        kept = str(redacted(manifest))
        assert "hush" not in kept
        assert all(word in kept for word in ("KEY", "payments", "app:1", "'args': 'x'"))
