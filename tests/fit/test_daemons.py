import copy

import msgspec
import pytest

from dashboard.demo import manifests as make
from scheduling.kinds.common.meta import Unreadable
from scheduling.kinds.pod import Owner
from scheduling.simulator.podset import pod_set_of
from scheduling.simulator.queries.fit import fit
from scheduling.simulator.queries.ranking import ranked
from scheduling.simulator.request import FitRequest
from scheduling.simulator.results import ClusterFit, Fit
from tests.fit.builders import (
    ZONE,
    apart,
    ask,
    cluster_usage,
    cpu,
    daemon_set,
    deployment,
    label,
    node,
    on_nodes,
    pod,
    port,
    request,
    spread,
    term,
    together,
)
from tests.fit.deployed import apply_over, deployed, quota, workload

NODES = [node("a", zone="1"), node("b", zone="1"), node("c", zone="2", cpu="2")]
WINDOWS = daemon_set("windows", nodeSelector={"os": "windows"})
OWN = {"owner": Owner(kind="DaemonSet", name="agent")}


def having(condition):
    return {"taints": [f"node.kubernetes.io/{condition}"]}


SELECTION = {
    "plain": ({}, {}, True),
    "a selector": ({"zone": "1"}, {"nodeSelector": {ZONE: "2"}}, False),
    "an affinity": ({"zone": "1"}, on_nodes(label(ZONE, "NotIn", "1")), False),
    "its name": ({}, {"nodeName": "a"}, True),
    "another's name": ({}, {"nodeName": "b"}, False),
    "a name does not beat a taint": ({"taints": ["gpu:NoSchedule"]}, {"nodeName": "a"}, False),
    "nor an empty affinity": ({}, {"nodeName": "a"} | on_nodes({}), False),
    "NoSchedule": ({"taints": ["gpu:NoSchedule"]}, {}, False),
    "NoExecute": ({"taints": ["gpu:NoExecute"]}, {}, False),
    "PreferNoSchedule": ({"taints": ["gpu:PreferNoSchedule"]}, {}, True),
    "tolerated": ({"taints": ["gpu:NoSchedule"]}, {"tolerations": [{"operator": "Exists"}]}, True),
    "cordoned": ({"cordoned": True} | having("unschedulable:NoSchedule"), {}, True),
    "under pressure": (having("memory-pressure:NoSchedule"), {}, True),
    "being evicted from": (having("unreachable:NoExecute"), {}, True),
    "not ready": (having("not-ready:NoSchedule"), {}, False),
    "no network": (having("network-unavailable:NoSchedule"), {}, False),
    "which the host's does not need": (having("network-unavailable:NoSchedule"), {"hostNetwork": True}, True),
    "full": ({"pods": 0}, {}, True),
}


@pytest.mark.parametrize(("fields", "spec", "selected"), SELECTION.values(), ids=list(SELECTION))
def test_which_nodes_it_selects(fields, spec, selected):
    assert ask([node("a", **fields)], daemon_set(**spec)).wanted == selected


WEB = {"labels": {"app": "web"}}
PLACES = {
    "one each, however much room": ([], cpu("1"), "abc", {}),
    "room": ([], cpu("3"), "ab", {"resources": "c"}),
    "two causes": ([pod("p", "a", **port())], port() | {"resources": cpu("3")}, "b", {"ports": "a", "resources": "c"}),
    "its own anti-affinity": ([], WEB | apart(term(ZONE)), "ac", {"affinity": "b"}),
    "spread sees only its own node": ([node("d", zone="1")], WEB | spread(), "abcd", {}),
    "but needs the label": ([node("d")], WEB | spread(), "abc", {"spread": "d"}),
    "one node is too few domains": ([pod("p", "a", "web")], WEB | spread(minDomains=2), "bc", {"spread": "a"}),
    "spread over all nodes": ([node("d", zone="1")], WEB | spread(nodeAffinityPolicy="Ignore"), "abc", {"spread": "d"}),
    "a missing claim": ([], {"claims": ["data"]}, "", {"missing_claim": "abc"}),
}


@pytest.mark.parametrize(("more", "spec", "placed", "refusing"), PLACES.values(), ids=list(PLACES))
def test_each_pod_is_judged_on_its_own_node(more, spec, placed, refusing):
    answer = ask([*NODES, *more], daemon_set(**spec))

    (line,) = answer.workloads
    groups = line.stopped_by.refusing if line.stopped_by else ()
    assert line.placements == dict.fromkeys(placed, 1)
    assert {group.cause: "".join(group.nodes) for group in groups} == refusing
    assert (answer.fits, answer.replicas) == (not refusing, len(placed))
    assert msgspec.json.decode(msgspec.json.encode(answer), type=Fit) == answer


def test_it_says_which_nodes_refuse_and_which_it_leaves_out():
    objects = [*NODES, node("d", cpu="1"), node("gpu", cpu="1", taints=["gpu:NoSchedule"])]

    answer = ask(objects, daemon_set(**cpu("3")), api_groups=frozenset({"karpenter.sh"}))

    assert (answer.wanted, answer.nodes) == (4, ("a", "b"))
    assert answer.reasons == (
        "DaemonSet/agent: 2 of 4 pods fit. Each of c and d has less than 3 cpu free.",
        "c lacks 1 cpu.",
        "d lacks 2 cpu.",
    )
    assert answer.notes == (
        "DaemonSet/agent leaves out 1 node. Node gpu has a taint that it does not tolerate (gpu:NoSchedule).",
    )


DOWN = node("down", ready=False)
OLD = deployed(workload("DaemonSet"), "abc")
ACCOUNTED = {
    "a node that is down": ([DOWN], [], daemon_set(), {"unusable_nodes": "down"}),
    "beside one that is full": ([DOWN], [], daemon_set(**cpu("3")), {"resources": "c", "unusable_nodes": "down"}),
    "a quota": ([], [quota(pods="2")], daemon_set(), {"quota": "c"}),
    "a rollout that hangs": ([], OLD, workload("DaemonSet", **cpu("5")), {"resources": "a", "rollout": "bc"}),
    "a refused update": ([], OLD, workload("DaemonSet", labels={"app": "other"}), {"refused": "abc"}),
}


@pytest.mark.parametrize(("more", "objects", "manifest", "refusing"), ACCOUNTED.values(), ids=list(ACCOUNTED))
def test_every_selected_node_has_a_pod_or_a_cause(more, objects, manifest, refusing):
    (line,) = apply_over([*NODES, *more], objects, manifest).workloads

    assert {group.cause: "".join(group.nodes) for group in line.stopped_by.refusing} == refusing
    assert line.replicas + sum(len(group.nodes) for group in line.stopped_by.refusing) == line.wanted


def test_later_workloads_are_not_blamed_for_a_refusal():
    answer = ask([node("a")], daemon_set(**cpu("5")), deployment(**cpu("4")))

    assert answer.reasons[1] == "a lacks 1 cpu."


def test_it_may_wait_for_the_pods_that_it_follows():
    assert ask(NODES, daemon_set(**together(term())), deployment(replicas=3, **port())).fits


IDLE = {
    "alone": ([WINDOWS], False, "It selects no node."),
    "the only one": ([WINDOWS, deployment()], False, "The one pod fits. DaemonSet/windows selects no node."),
    "beside one that runs": ([WINDOWS, daemon_set()], True, "All 3 pods fit. DaemonSet/windows selects no node."),
}


@pytest.mark.parametrize(("manifests", "fits", "summary"), IDLE.values(), ids=list(IDLE))
def test_selecting_no_node_is_said(manifests, fits, summary):
    answer = ask(NODES, *manifests)

    why = "DaemonSet/windows: It selects no node. Every node fails its node selector or affinity (os=windows)."
    assert (answer.fits, answer.summary, bool(answer.reasons)) == (fits, summary, not fits)
    assert why in (answer.notes if fits else answer.reasons)


def test_a_cluster_without_nodes_does_not_take_it():
    answer = ask([], daemon_set(claims=["absent"]))

    assert answer.fits is False
    assert answer.reasons == ("DaemonSet/agent: It selects no node. The cluster has no nodes.",)


@pytest.mark.parametrize(("manifest", "fits"), [(daemon_set(), None), (daemon_set(**cpu("3")), False), (WINDOWS, None)])
def test_an_unreadable_node_may_need_a_pod(manifest, fits):
    unreadable = (Unreadable(kind="nodes", namespace="", name="x", problem="bad"),)

    assert ask(NODES, manifest, unreadable=unreadable).fits is fits


UPDATES = {
    "its own pod makes way": (OWN, "default", {}, True),
    "a surge of nothing": (OWN, "default", {"rollingUpdate": {"maxSurge": "0%"}}, True),
    "a surge runs both": (OWN, "default", {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}, False),
    "a namesake elsewhere": (OWN, "other", {}, False),
    "another kind": ({"owner": Owner(kind="StatefulSet", name="agent")}, "default", {}, False),
}


@pytest.mark.parametrize(("fields", "namespace", "strategy", "fits"), UPDATES.values(), ids=list(UPDATES))
def test_where_it_runs_already(fields, namespace, strategy, fits):
    kept = cluster_usage(node("a"), pod("old", "a", namespace=namespace, fields=fields, **port()))
    before, manifest = copy.deepcopy(kept), daemon_set(**port())
    manifest["spec"]["updateStrategy"] = strategy

    answer = fit(kept, request(manifest))

    assert answer.fits is fits
    assert any("runs here already" in note for note in answer.notes) is (fields is OWN and namespace == "default")
    assert kept == before


def test_an_old_pod_may_stay_on_a_node_that_was_tainted_since():
    objects = [node("a", cpu="1"), node("b", taints=["gpu:NoSchedule"]), pod("old", "b", fields=OWN, **cpu("1"))]

    answer = ask(objects, daemon_set(), deployment(tolerations=[{"operator": "Exists"}], **cpu("4")))

    assert [line.replicas for line in answer.workloads] == [1, 0]


def test_an_autoscaler_cannot_scale_it():
    spec = {"minReplicas": 5, "scaleTargetRef": {"kind": "DaemonSet", "name": "agent"}}
    answer = ask(NODES, make.manifest("autoscaling/v2", "HorizontalPodAutoscaler", "h", spec=spec), daemon_set())

    assert (answer.wanted, answer.notes) == (3, ())


def test_one_of_its_pending_pods_is_still_one_pod():
    assert fit(cluster_usage(*NODES), FitRequest((pod_set_of(pod("waiting", fields=OWN)),))).wanted == 1


def test_clusters_rank_by_the_pods_left_over():
    sizes = {"whole": "44", "one-short": "41", "two-short": "444411", "no-node": ""}
    answers = [
        ClusterFit(cluster=name, state="ready", accepting_work=True, fit=ask(nodes, daemon_set(**cpu("2"))))
        for name, cores in sizes.items()
        for nodes in [[node("x", taints=["gpu:NoSchedule"]), *(node(f"n{n}", cpu=c) for n, c in enumerate(cores))]]
    ]

    assert ranked(answers[::-1]) == answers
    assert [each.takes_it for each in answers] == [True, False, False, False]
