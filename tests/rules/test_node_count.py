import pytest

from scheduling.rules.readiness import Evidence, WaitingPods, judge
from scheduling.rules.timers import Timers
from scheduling.rules.usage import capacity, compute_usage
from tests.rules.builders import MINUTE, NOW, SECOND, node, nodes, pods_in, snapshot

SHUTDOWN = "node.cloudprovider.kubernetes.io/shutdown"
AGENT = "ebs.csi.aws.com/agent-not-ready"
FAILURE_TAINTS = [
    *(f"node.kubernetes.io/{name}" for name in ("not-ready", "unreachable", "network-unavailable", "out-of-service")),
    *(f"node.kubernetes.io/{name}-pressure" for name in ("disk", "memory", "pid")),
    *(f"node.{name}/uninitialized" for name in ("cloudprovider.kubernetes.io", "cluster.x-k8s.io")),
    *(SHUTDOWN, AGENT, "karpenter.sh/unregistered"),
]
PARKED = nodes(3, "Unknown", taint=SHUTDOWN)


def state_after(*polls, **facts):
    """Each poll has its second and its nodes."""
    timers = Timers({})
    for second, seen in polls:
        timers = Timers(timers.running)
        state = judge(
            Evidence(nodes=seen, timers=timers, **facts), min_ready_percent=50, now=NOW + second * SECOND
        ).state
    return state


@pytest.mark.parametrize("key", FAILURE_TAINTS)
def test_a_failure_taint_on_a_ready_node_must_stand_for_two_minutes(key):
    tainted = nodes(2, taint=key)
    assert state_after((0, tainted), (119, tainted)) == "ready"
    assert state_after((0, tainted), (120, tainted)) == "not_ready"
    assert state_after((0, tainted), (60, nodes(2)), (120, tainted)) == "ready"


def test_a_dead_node_that_comes_back_tainted_is_not_usable_in_between():
    assert state_after((0, [node(ready="False")]), (600, [node(taint=AGENT)])) == "not_ready"


CASES = {
    "new nodes wait for their agent": (nodes(2, taint=AGENT, age=MINUTE), {}, "degraded"),
    "it never comes": (nodes(2, taint=AGENT, age=13 * MINUTE), {}, "not_ready"),
    "a young node that was usable": ([node(taint=AGENT, age=MINUTE)], {"seen_ready": {"n"}}, "not_ready"),
    "pressure that is no taint yet": (nodes(2, conditions={"DiskPressure": "True"}), {}, "not_ready"),
    "a dedicated pool": (nodes(2, taint="dedicated"), {}, "ready"),
    "parked nodes": ([node(), *PARKED], {}, "ready"),
    "every node is shut down": (PARKED, {}, "not_ready"),
    "the only other node is cordoned": ([node(cordoned=True), *PARKED], {}, "not_ready"),
    "a pod waits for one": ([node(), *PARKED], {"waiting": WaitingPods(1, (), "shop/web")}, "not_ready"),
    "no node, and one team waits": ([], {"waiting": WaitingPods(9, pods_in("shop"))}, "degraded"),
    "a virtual kubelet": ([node(ready="Unknown"), *nodes(2, taint="virtual-kubelet.io/provider")], {}, "not_ready"),
}


@pytest.mark.parametrize(("seen", "facts", "state"), CASES.values(), ids=list(CASES))
def test_which_nodes_count(seen, facts, state):
    assert state_after((0, seen), (120, seen), **facts) == state


def test_a_node_that_starts_no_pods_has_no_free_room_until_it_does():
    marked = compute_usage(snapshot([node("a"), node("b")])).with_not_starting({"a"})
    later = compute_usage(snapshot([node("a", zone="changed"), node("b")]), marked)
    assert capacity(later).free["cpu"] == 8000
    assert capacity(later.with_not_starting(())).free["cpu"] == 16_000
