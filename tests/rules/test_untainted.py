"""Pods that wait for nodes which dedicated or short-lived nodes seem to stand in for."""

from datetime import timedelta

import pytest

from dashboard.demo import manifests as m
from scheduling.rules.readiness import Evidence, judge
from scheduling.rules.readiness.untainted import QUIET_FOR, REMEMBERED_FOR
from scheduling.rules.timers import Timers
from scheduling.simulator.queries.waiting_for_nodes import waiting_pods
from tests.rules.builders import MINUTE, NOW, SECOND, node, stored
from tests.rules.test_stalls import both, refused, started, usage_of

GPU = node("gpu", taint="nvidia.com/gpu")
CORDONED, STARTING = node("a", cordoned=True), node("new", "False", age=MINUTE)
VIRTUAL = node("virtual", taint="virtual-kubelet.io/provider")
AGENT = stored(m.manifest("apps/v1", "DaemonSet", "agent"))


def waiting(minutes=10, **fields):
    since = NOW - minutes * MINUTE
    return both(status=refused("Unschedulable", since), metadata={"creationTimestamp": m.timestamp(since)}, **fields)


def state(pods, nodes, timers=None, after=timedelta()):
    cluster_usage, now = usage_of(pods, nodes), NOW + after
    facts = {"cluster_usage": cluster_usage, "waiting": waiting_pods(cluster_usage, {}, now)}
    return judge(Evidence(nodes=nodes, timers=timers or Timers(), **facts), min_ready_percent=50, now=now).state


CASES = {
    "the workers are cordoned": (waiting(), [GPU, CORDONED], "not_ready"),
    "they are dead": (waiting(), [GPU, node("a", "Unknown")], "not_ready"),
    "the pods have not waited long": (waiting(9), [GPU, CORDONED], "ready"),
    "one team waits": (waiting()[:1], [GPU, CORDONED], "ready"),
    "the cluster is only full": (waiting(), [GPU, CORDONED, node("b")], "ready"),
    "the pool is only full": (waiting(tolerations=[{"operator": "Exists"}]), [GPU, CORDONED], "ready"),
    "DaemonSets wait for their nodes": (waiting(owner=AGENT), [GPU, CORDONED], "ready"),
    "every node is meant to be dedicated": (waiting(), [GPU], "ready"),
    "the pool still takes work": ([*waiting(), started(NOW - MINUTE, node="gpu")], [GPU, CORDONED], "degraded"),
    "it took some long ago": ([*waiting(), started(NOW - QUIET_FOR, node="gpu")], [GPU, CORDONED], "not_ready"),
    "only an agent started": ([*waiting(), started(NOW, node="gpu", owner=AGENT)], [GPU, CORDONED], "not_ready"),
    "a virtual kubelet does": ([*waiting(), started(NOW, node="virtual")], [GPU, CORDONED, VIRTUAL], "degraded"),
    "a worker is starting": (waiting(600), [GPU, CORDONED, STARTING], "degraded"),
    "Cilium's taint under an autoscaler": (
        [],
        [node("a", taint="ignore-taint.cluster-autoscaler.kubernetes.io/cilium-agent-not-ready")],
        "not_ready",
    ),
}


@pytest.mark.parametrize(("pods", "nodes", "expected"), CASES.values(), ids=list(CASES))
def test_state(pods, nodes, expected):
    assert state(pods, nodes) == expected


def states(*polls):
    timers, found = Timers({}), []
    for after, pods, nodes in polls:
        timers = Timers(timers.running, timers.notes)
        found.append(state(pods, nodes, timers, after))
    return found


@pytest.mark.parametrize(("minutes", "expected"), [(0, "not_ready"), (60, "ready")])
def test_workers_that_an_autoscaler_removed_are_remembered_for_pods_that_came_since(minutes, expected):
    polls = [(after, waiting(minutes), [GPU]) for after in (10 * MINUTE, REMEMBERED_FOR, REMEMBERED_FOR + MINUTE)]
    assert states((0 * SECOND, [], [GPU, node("a")]), *polls) == ["ready", expected, expected, "ready"]


@pytest.mark.parametrize("others", [[], [GPU, CORDONED]], ids=["alone", "beside a dedicated node"])
def test_nodes_that_are_replaced_before_they_get_ready_excuse_the_wait_for_half_an_hour(others):
    times = (0 * MINUTE, 29 * MINUTE, 30 * MINUTE)
    polls = [(after, waiting(600), [*others, node("new", "False", age=MINUTE - after)]) for after in times]
    repaired = (31 * MINUTE, waiting(600), [*others, node("new")])
    assert states(*polls, repaired) == ["degraded", "degraded", "not_ready", "ready"]


def test_a_binding_still_counts_after_its_pod_has_finished():
    busy = (0 * SECOND, [*waiting(), started(NOW, node="gpu")], [GPU, CORDONED])
    quiet = [(after, waiting(), [GPU, CORDONED]) for after in (QUIET_FOR - SECOND, QUIET_FOR)]
    assert states(busy, *quiet) == ["degraded", "degraded", "not_ready"]
