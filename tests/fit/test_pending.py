import msgspec
import pytest
from msgspec.structs import replace

from scheduling.kinds.common.podspec import NodeSelector, NodeSelectorTerm, PodVolume, Present, Requirement
from scheduling.kinds.persistent_volume import Volume
from scheduling.kinds.persistent_volume_claim import Claim
from scheduling.kinds.pod import Owner, Refusal
from scheduling.kinds.storage_class import StorageClass
from scheduling.simulator.queries import pending
from scheduling.simulator.queries.fit import fit
from scheduling.simulator.queries.pending import explain_pending
from scheduling.simulator.request import FitRequest
from scheduling.simulator.results import Cause, PendingGroup
from tests.fit.builders import (
    GPU,
    HOST,
    REFUSED,
    THEN,
    apart,
    cluster_usage,
    cpu,
    named,
    node,
    on_nodes,
    pod,
    port,
    reservation,
    spread,
    term,
)


def owned(kind, name):
    return {"owner": Owner(kind=kind, name=name)}


def only(*objects, **state):
    (group,) = explain_pending(cluster_usage(*objects, **state))
    return group


def test_a_full_explanation():
    nodes = [
        node("far", cpu="1", cordoned=True, taints=["x:NoSchedule"]),
        node("node-7"),
        node("node-8", cpu="2", memory="1Gi"),
        node("node-9", cpu="8", taints=["gpu=yes:NoSchedule"]),
    ]
    spec = {"requests": {"cpu": "4300m", "memory": "2Gi"}, "labels": {"pod-template-hash": "5d"}}
    pods = [pod(f"web-{n}", age=n, fields=owned("ReplicaSet", "web-5d"), **spec) for n in range(7)]

    group = only(*nodes, *pods)

    assert (group.name, group.cause, group.count, group.node_count) == ("Deployment/web", Cause.RESOURCES, 7, 4)
    assert (group.oldest, group.pods[0], len(group.pods)) == (pods[6].created, "web-6", 5)
    assert group.sentence == "Each of the 2 nodes left for it has less than 4.3 cpu free."
    assert [(step.filter, step.removed, step.left) for step in group.funnel] == [
        ("cordon", 1, 3),
        ("taints", 1, 2),
        ("resources", 2, 0),
    ]
    assert [miss.sentence for miss in group.nearest] == [
        "node-7 lacks 300m cpu.",
        "node-9 has room but has the taint gpu=yes:NoSchedule.",
        "node-8 lacks 2.3 cpu and lacks 1 Gi memory.",
    ]
    assert group.suggestion.sentence == (
        "Lower the pod's request for cpu from 4.3 to 800m and memory from 2 Gi to 512Mi: "
        "then all 7 pods would run (on node-7 and node-8)."
    )
    assert group.scheduler_message == REFUSED.message
    assert msgspec.json.decode(msgspec.json.encode(group), type=PendingGroup) == group


def test_a_miss_lists_every_obstacle():
    spec = port() | apart(term()) | spread() | {"nodeSelector": {"disk": "ssd"}}
    spec["containers"][0]["resources"] = {"requests": {"cpu": "5"}}
    full = node("a", cordoned=True, taints=["x:NoSchedule"], labels={"disk": "hdd"}, pods=1)

    group = only(full, pod("p", "a", "web", **port()), pod("q", app="web", **spec))

    assert group.nearest[0].obstacles == (
        "is cordoned",
        "has the taint x:NoSchedule",
        "does not match disk=ssd (it has hdd)",
        "has host port 80/TCP in use",
        "lacks 1 cpu",
        "has no free pod slot",
        "has no label topology.kubernetes.io/zone to spread over",
        "already has a pod with app=web in kubernetes.io/hostname=a",
    )


def test_the_nearest_miss_lacks_the_smallest_share():
    nodes = [node("a", cpu="64", memory="1Gi"), node("b", cpu="3900m", memory="8Gi")]

    assert only(*nodes, pod("p", requests={"cpu": "4", "memory": "8Gi"})).nearest[0].node == "b"


GPU_NODE = node("g", labels={"pool": "gpu"}, taints=["gpu=yes:NoSchedule"])
CAUSES = {
    "gated": (pod("p", schedulingGates=[{"name": "quota"}]), Cause.GATED, "quota"),
    "missing claim": (pod("p", claims=["data"], **cpu("99")), Cause.MISSING_CLAIM, "data does not exist"),
    "ephemeral claim": (
        pod("p", fields={"volumes": (PodVolume("tmp", ephemeral=Present()),)}),
        Cause.MISSING_CLAIM,
        "p-tmp",
    ),
    "nobody serves it": (pod("p", schedulerName="x", fields={"refusal": None}), Cause.NO_ANSWER, "x, has not answered"),
    "preempting": (pod("p", fields={"nominated_node": "a"}, **cpu("9")), Cause.PREEMPTING, "leave a"),
    "scheduler error": (pod("p", fields={"refusal": Refusal(reason="SchedulerError")}), Cause.UNKNOWN, "cannot tell"),
    "refused though it passes": (pod("p"), Cause.UNKNOWN, "1 node would take it"),
    "selects nothing": (pod("p", nodeSelector={"pool": "tpu"}), Cause.SELECTOR, "pool=tpu"),
    "selects tainted nodes": (pod("p", nodeSelector={"pool": "gpu"}), Cause.TAINTS, "gpu=yes:NoSchedule"),
    "no such resource": (pod("p", requests={GPU: "1"}), Cause.RESOURCES, GPU),
}


@pytest.mark.parametrize(("waiting", "cause", "words"), CAUSES.values(), ids=list(CAUSES))
def test_causes_are_told_apart(waiting, cause, words):
    group = only(node("a"), GPU_NODE, waiting)

    assert group.cause is cause
    assert words in group.sentence


def test_no_nodes():
    assert only(pod("p")).cause is Cause.NO_NODES


def test_a_stale_claim_list_is_not_a_missing_claim():
    assert only(node("a"), pod("p", claims=["data"]), claims=None).cause is Cause.UNKNOWN


def test_bound_and_terminating_pods_do_not_wait():
    assert explain_pending(cluster_usage(node("a"), pod("p", "a"), pod("q", fields={"deletion_deadline": THEN}))) == []


SUGGESTIONS = {
    "memory goes down to whole Mi": ([node("a", memory="1G")], {"memory": "1Gi"}, "memory from 1 Gi to 953Mi"),
    "two requests at once": ([node("a")], {"cpu": "5", "memory": "9Gi"}, "cpu from 5 to 4 and memory from 9 Gi to"),
    "a toleration before a deep cut": (
        [node("a", cpu="1"), node("b", taints=["x:NoSchedule"])],
        {"cpu": "4"},
        "taint x",
    ),
    "a deep cut before nothing": ([node("a", cpu="1")], {"cpu": "4"}, "cpu from 4 to 1"),
    "never down to nothing": ([node("a")], {GPU: "1"}, None),
    "never two tolerations": ([node("a", taints=["x:NoSchedule", "y:NoSchedule"])], {}, None),
    "never a toleration and a cut": ([GPU_NODE], {"cpu": "5"}, None),
    "never onto a failing node": ([node("a", taints=["node.kubernetes.io/disk-pressure:NoSchedule"])], {}, None),
}


@pytest.mark.parametrize(("nodes", "requests", "words"), SUGGESTIONS.values(), ids=list(SUGGESTIONS))
def test_suggestions(nodes, requests, words):
    suggestion = only(*nodes, pod("p", requests=requests)).suggestion

    assert words in suggestion.sentence if words else suggestion is None


def test_a_toleration_that_would_break_the_spread_is_not_suggested():
    # Tolerating the taint opens a, but makes the empty zone of the full node b count.
    nodes = [node("a", zone="1", taints=["x:NoSchedule"]), node("b", zone="2", pods=0, taints=["x:NoSchedule"])]
    waiting = pod("q", app="web", **spread(nodeTaintsPolicy="Honor"))

    assert only(*nodes, pod("p", "a", "web"), waiting).suggestion is None


def pinned_claim(name, on):
    affinity = NodeSelector((NodeSelectorTerm((Requirement(HOST, "In", (on,)),)),))
    claim = Claim(namespace="default", name=name, volume=name, bind_completed=True, storage_class="fast")
    return [claim, Volume(name=name, node_affinity=affinity)]


def member(ordinal, **spec):
    labels = {"statefulset.kubernetes.io/pod-name": f"db-{ordinal}"}
    return pod(
        f"db-{ordinal}", "", "db", labels, claims=[f"data-db-{ordinal}"], fields=owned("StatefulSet", "db"), **spec
    )


def test_one_workload_splits_by_cause():
    nodes = [node("a", cpu="1"), node("b", cordoned=True), node("c")]
    claims = [*pinned_claim("data-db-0", "a"), *pinned_claim("data-db-1", "a"), *pinned_claim("data-db-2", "b")]

    groups = explain_pending(cluster_usage(*nodes, *claims, *(member(ordinal, **cpu("2")) for ordinal in range(4))))

    assert [(group.cause, group.pods) for group in groups] == [
        (Cause.RESOURCES, ("db-0", "db-1")),
        (Cause.CORDON, ("db-2",)),
        (Cause.MISSING_CLAIM, ("db-3",)),
    ]
    assert len({group.key for group in groups}) == 3


def test_a_daemonsets_pods_are_each_judged_on_their_own_node():
    nodes = [node("a", cpu="1"), node("b", cpu="1"), node("c"), pod("p", "c", **port())]
    spec = {"containers": [port()["containers"][0] | {"resources": cpu("2")}], "fields": owned("DaemonSet", "agent")}

    groups = explain_pending(cluster_usage(*nodes, *(pod(f"agent-{n}", **spec, **on_nodes(named(n))) for n in "abc")))

    assert [(group.cause, group.count, group.nearest[0].node) for group in groups] == [
        (Cause.RESOURCES, 2, "a"),
        (Cause.PORTS, 1, "c"),
    ]


def test_labels_that_others_look_at_tell_siblings_apart():
    guard = pod("guard", "a", **apart(term(app="x")))

    groups = explain_pending(
        cluster_usage(node("a"), guard, *(pod(app, app=app, fields=owned("Job", "j")) for app in "xy"))
    )

    assert {group.pods: group.cause for group in groups} == {("x",): Cause.AFFINITY, ("y",): Cause.UNKNOWN}


def test_a_reservation_for_one_pod_tells_siblings_apart():
    held = reservation("r", "a", owners=[{"object": {"name": "y"}}], cpu="4")
    pods = [pod(name, schedulerName="koord-scheduler", fields=owned("Job", "j"), **cpu("1")) for name in "xy"]

    groups = explain_pending(cluster_usage(node("a"), held, *pods))

    assert {group.pods: group.cause for group in groups} == {("x",): Cause.RESOURCES, ("y",): Cause.UNKNOWN}


def test_the_key_and_the_result_stay_while_nothing_changes():
    pods = [pod(f"p{n}", age=n, fields=owned("Job", "j"), **cpu("9")) for n in range(3)]

    assert only(node("a"), node("b"), *pods) == only(node("b"), node("a"), *pods[::-1])
    assert only(node("a"), *pods).key == only(node("b", cpu="2"), pods[0]).key


def test_other_clusters_can_be_asked_with_the_claims_that_would_be_made_there():
    fast = StorageClass(name="fast", created=THEN, provisioner="disk.example", waits_for_consumer=True)
    group = only(node("a", cpu="1"), fast, *pinned_claim("data-db-0", "a"), member(0, **cpu("2")))

    assert fit(cluster_usage(node("x"), fast), FitRequest((group.workload,))).fits
    assert not fit(cluster_usage(node("x")), FitRequest((group.workload,))).fits


@pytest.fixture
def cycles(monkeypatch):
    made, real = [], pending.SchedulingCycle
    monkeypatch.setattr(pending, "SchedulingCycle", lambda *args: made.append(args) or real(*args))
    return made


def test_equal_pods_are_judged_once(cycles):
    claims = [each for ordinal in range(50) for each in pinned_claim(f"data-db-{ordinal}", "a")]
    members = [member(ordinal, **cpu("9")) for ordinal in range(50)]
    agents = [pod(f"d{n}", fields=owned("DaemonSet", "d"), **cpu("9"), **on_nodes(named(f"n{n}"))) for n in range(50)]
    bare = [pod(f"task-{n}", labels={"run": str(n)}, **cpu("9")) for n in range(50)]

    groups = explain_pending(
        cluster_usage(node("a"), *(node(f"n{n}") for n in range(50)), *claims, *members, *agents, *bare)
    )

    assert [group.count for group in groups] == [50, 50, 50]
    assert len(cycles) == 6  # For each group: one to find the causes, one to explain.


def test_thousands_of_different_pods_are_all_counted_but_not_all_explained(cycles):
    first = pod("p", **cpu("9"))
    pods = [replace(first, name=f"p{n}", requests={"cpu": 9000 + n, "pods": 1}) for n in range(3000)]

    groups = explain_pending(cluster_usage(node("a"), *pods))

    assert (len(groups), sum(group.count for group in groups)) == (pending.MAX_GROUPS + 1, 3000)
    assert groups[-1].cause is Cause.NOT_EXAMINED
    assert len(cycles) == 2 * pending.MAX_GROUPS
