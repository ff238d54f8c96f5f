import pytest

from scheduling.integrations.koordinator.rights import LEASE as KOORD_SCHEDULER
from scheduling.kinds.lease import CONTROL_PLANE_LEASES, Lease, LeaseSpec
from scheduling.rules.readiness import Evidence, HubReport, WaitingPods, judge, judge_by_hub
from scheduling.rules.timers import Timers, time_leases, time_waiting
from tests.rules.builders import MINUTE, NOW, SECOND, node, nodes, pods_in

FINE = nodes(2)
LONG_WAIT = WaitingPods(2, pods_in("shop", "search"))
CONTROL_PLANE = "node-role.kubernetes.io/control-plane"


SCHEDULER, CONTROLLER_MANAGER = CONTROL_PLANE_LEASES
HUB_SCHEDULER = Lease("karmada-system", "karmada-scheduler", "key", of_hub=True)


def renewed(lease, seconds_ago=60, duration=15):
    return {lease: LeaseSpec("holder", NOW - seconds_ago * SECOND, duration)}


def hub_says(condition):
    return [HubReport("hub", condition)]


CASES = {
    "all nodes Ready": (Evidence(nodes=FINE), "ready", "2 of 2 nodes are Ready."),
    "a full queue is no illness": (Evidence(nodes=FINE, waiting=LONG_WAIT), "ready", "2 of 2"),
    "exactly the least share": (Evidence(nodes=FINE + nodes(2, "Unknown")), "degraded", "2 of 4 nodes are not Ready"),
    "under the least share": (Evidence(nodes=nodes(3) + nodes(7, "False")), "not_ready", "7 of 10 nodes are not Ready"),
    "cordoned nodes are outside the share": (
        Evidence(nodes=FINE + nodes(9, "False", cordoned=True)),
        "degraded",
        "9 cordoned",
    ),
    "Ready but cordoned nodes do not make up the share": (
        Evidence(nodes=nodes(9, cordoned=True) + nodes(1, "False")),
        "not_ready",
        "1 of 1 uncordoned node is not Ready",
    ),
    "a scale-up": (Evidence(nodes=FINE + nodes(38, "False", age=15 * MINUTE - SECOND)), "ready", "38 more starting"),
    "a node with no status yet is starting": (
        Evidence(nodes=[*FINE, node(ready=None, age=MINUTE)]),
        "ready",
        "starting",
    ),
    "nodes that never start": (Evidence(nodes=FINE + nodes(38, "False", age=15 * MINUTE)), "not_ready", "38 of 40"),
    "a young node that was Ready is not starting": (
        Evidence(nodes=[node("n", "False", age=MINUTE)], seen_ready={"n"}),
        "not_ready",
        "1 of 1",
    ),
    "a young silent node is not starting": (Evidence(nodes=nodes(1, "Unknown", age=MINUTE)), "not_ready", "1 of 1"),
    "control planes do not hide an outage": (
        Evidence(nodes=nodes(3, taint=CONTROL_PLANE) + nodes(1, "False")),
        "not_ready",
        "1 of 1",
    ),
    "nor do Rancher's control plane and etcd nodes": (
        Evidence(
            nodes=[
                *nodes(3, taint="node-role.kubernetes.io/controlplane"),
                *nodes(3, taint="node-role.kubernetes.io/etcd"),
                *nodes(2, "False"),
            ]
        ),
        "not_ready",
        "2 of 2",
    ),
    "nodes being removed": (
        Evidence(
            nodes=[
                *FINE,
                node("a", "False", deleting=True),
                node("b", "False", taint="karpenter.sh/disrupted"),
                node("c", "False", taint="ToBeDeletedByClusterAutoscaler"),
            ]
        ),
        "ready",
        "2 of 2",
    ),
    "scaled to zero": (Evidence(waiting=WaitingPods(1)), "degraded", "no usable node"),
    "no node and a long wait": (Evidence(waiting=LONG_WAIT), "not_ready", "waited for 10 minutes"),
    "a long wait, but a node is starting": (
        Evidence(nodes=nodes(1, "False", age=MINUTE), waiting=LONG_WAIT),
        "degraded",
        "no usable node",
    ),
    "pressure": (Evidence(nodes=[*FINE, node(conditions={"DiskPressure": "True"})]), "degraded", "DiskPressure"),
    "a lost zone": (Evidence(nodes=[*nodes(2, zone="a"), node(ready="False", zone="b")]), "degraded", "in zone b"),
    "lost GPU nodes": (Evidence(nodes=[*FINE, node(ready="False", gpus=8)]), "degraded", "Every GPU node"),
    "readyz fails": (Evidence(nodes=FINE, readyz_failure="etcd"), "not_ready", "/readyz fails: etcd"),
    "readyz fails and lists hang": (Evidence(blind="timeout", readyz_failure="etcd"), "not_ready", "/readyz"),
    "the scheduler stopped": (Evidence(nodes=FINE, leases=renewed(SCHEDULER)), "not_ready", "kube-scheduler has not"),
    "koord-scheduler stopped": (
        Evidence(nodes=FINE, leases=renewed(KOORD_SCHEDULER)),
        "degraded",
        "koord-scheduler",
    ),
    "the controller manager stopped": (
        Evidence(nodes=FINE, leases=renewed(CONTROLLER_MANAGER)),
        "not_ready",
        "manager",
    ),
    "a change of leader": (Evidence(nodes=FINE, leases=renewed(SCHEDULER, 59)), "ready", "2 of 2"),
    "a change of leader on OpenShift": (Evidence(nodes=FINE, leases=renewed(SCHEDULER, 166, 137)), "ready", "2 of 2"),
    "no leader on OpenShift": (Evidence(nodes=FINE, leases=renewed(SCHEDULER, 167, 137)), "not_ready", "167 seconds"),
    "a Lease that we may not read": (Evidence(nodes=FINE, leases={SCHEDULER: None}), "ready", "2 of 2"),
    "a hub's scheduler stopped": (Evidence(is_hub=True, leases=renewed(HUB_SCHEDULER)), "not_ready", "karmada-sch"),
    "but the hub has nodes": (Evidence(is_hub=True, nodes=FINE, leases=renewed(HUB_SCHEDULER)), "degraded", "karm"),
    "we may not read a hub's members": (Evidence(is_hub=True, members_problem="answered 403"), "degraded", "members"),
    "we cannot see it": (Evidence(blind="connection refused"), "unknown", "connection refused"),
    "nor has its hub anything against it": (Evidence(blind="x", hub_reports=hub_says("True")), "unknown", "cannot see"),
    "and its hub says False": (Evidence(blind="x", hub_reports=hub_says("False")), "not_ready", "reports it as not"),
    "and its hub says Unknown": (Evidence(blind="x", hub_reports=hub_says("Unknown")), "not_ready", "lost contact"),
    "only its hub sees trouble": (Evidence(nodes=FINE, hub_reports=hub_says("False")), "degraded", "The hub hub"),
    "a hub with no nodes": (Evidence(is_hub=True, leases=renewed(SCHEDULER), waiting=LONG_WAIT), "ready", "answers"),
    "a hub with nodes is judged by them": (Evidence(is_hub=True, nodes=nodes(1, "False")), "not_ready", "1 of 1"),
}


@pytest.mark.parametrize(("evidence", "state", "words"), CASES.values(), ids=list(CASES))
def test_state_and_reason(evidence, state, words):
    readiness = judge(evidence, min_ready_percent=50, now=NOW)
    assert readiness.state == state
    assert words in " ".join(readiness.reasons)


@pytest.mark.parametrize(
    ("evidence", "recovering"),
    [
        (Evidence(nodes=FINE, waiting=WaitingPods(1)), True),
        (Evidence(nodes=FINE + nodes(1, "False"), waiting=WaitingPods(1)), True),
        (Evidence(), True),
        (Evidence(waiting=WaitingPods(1)), False),  # Its dead nodes were only removed.
        (Evidence(blind="x"), False),
    ],
)
def test_what_counts_toward_lifting_a_taint(evidence, recovering):
    assert judge(evidence, min_ready_percent=50, now=NOW).recovering is recovering


@pytest.mark.parametrize(
    ("condition", "state"), [("True", "ready"), ("False", "not_ready"), ("Unknown", "not_ready"), ("", "unknown")]
)
def test_a_member_with_no_context(condition, state):
    assert judge_by_hub(HubReport("hub", condition)).state == state


@pytest.mark.parametrize(
    ("steps", "stopped"),
    [
        ([("a", 0, False), ("a", 59, False)], False),
        ([("a", 0, False), ("a", 60, False)], True),
        ([("a", 0, False), ("b", 60, False)], False),
        ([("a", 0, False), ("a", 600, True)], False),
        ([("a", 0, False), ("a", 60, False), ("a", 600, True)], True),
        ([("a", 0, False), ("a", 60, False), ("b", 61, False)], False),
    ],
)
def test_a_lease_stops_after_a_minute_that_we_watched(steps, stopped):
    timers = {}
    for reading, seconds, after_gap in steps:
        timers = time_leases(timers, {"lease": LeaseSpec(reading)}, read_at=NOW + seconds * SECOND, after_gap=after_gap)
    assert timers["lease"].stopped is stopped


def test_waiting_is_timed_from_first_sight_and_again_after_a_gap():
    since = {"old": NOW - MINUTE, "bound": NOW - MINUTE}
    assert time_waiting(since, ["old", "new"], now=NOW, after_gap=False) == {"old": NOW - MINUTE, "new": NOW}
    assert time_waiting(since, ["old"], now=NOW, after_gap=True) == {"old": NOW}


@pytest.mark.parametrize(
    ("polls", "expired"),
    [
        ([(0, "seen"), (59, "seen")], False),
        ([(0, "seen"), (60, "seen")], True),
        ([(0, "seen"), (30, "gone"), (60, "seen")], False),
        ([(0, "seen"), (600, "gap")], False),
        ([(0, "seen"), (60, "seen"), (600, "gap")], True),
    ],
)
def test_a_checks_timer_counts_only_unbroken_time_that_we_watched(polls, expired):
    timers = Timers({})
    for seconds, what in polls:
        timers = Timers(timers.running, after_gap=what == "gap")
        since = what != "gone" and timers.expired("key", MINUTE, now=NOW + seconds * SECOND, began=NOW - MINUTE)
    assert since == (NOW if expired else None)


def test_with_one_look_a_timer_goes_by_the_objects_own_time():
    assert Timers().expired("key", MINUTE, now=NOW, began=NOW - MINUTE) == NOW - MINUTE
    assert Timers().expired("key", MINUTE, now=NOW) is None
