"""What a cluster's unschedulable pods say about its nodes, for the check of nodes."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from itertools import islice

from msgspec.structs import replace

from scheduling.kinds.pod import Pod
from scheduling.rules.node_health import is_failure_taint, is_for_workloads, is_shut_down
from scheduling.rules.readiness import WaitingPods
from scheduling.rules.usage import ClusterUsage
from scheduling.simulator.cycle import SchedulingCycle
from scheduling.simulator.podset import pod_set_of
from scheduling.simulator.state.cluster import ClusterState
from scheduling.simulator.state.nodesets import union

WAITED_LONG_AFTER = timedelta(minutes=10)
UNPARKED_WITHIN = timedelta(minutes=15)
_MAX_WORKLOADS = 50  # Each takes a scheduling cycle in every poll.


def waiting_pods(cluster_usage: ClusterUsage, since: Mapping[str, datetime], now: datetime) -> WaitingPods:
    """`since` says, by uid, when each began to wait. A pod that it lacks goes by its own condition."""
    waits = [
        (now - since.get(pod.uid, pod.refused_at or now), pod) for pod in cluster_usage.unbound if pod.unschedulable
    ]
    return WaitingPods(
        count=len(waits),
        long=[pod for wait, pod in waits if wait >= WAITED_LONG_AFTER],
        for_parked_node=_fitting_a_parked_node(cluster_usage, [pod for wait, pod in waits if wait >= UNPARKED_WITHIN]),
    )


def _fitting_a_parked_node(cluster_usage: ClusterUsage, pods: list[Pod]) -> str:
    nodes = cluster_usage.snapshot.nodes.values()
    parked = [node for node in nodes if is_shut_down(node) and is_for_workloads(node)] if pods else []
    if not parked:
        return ""
    state = ClusterState(cluster_usage)
    state.remove_nodes(node.name for node in parked)
    state.add_nodes(replace(node, taints=tuple(t for t in node.taints if not is_failure_taint(t))) for node in parked)
    started = union(state.nodes.named(node.name) for node in parked)
    # A DaemonSet's pod waits for its own node, and no autoscaler starts one for it.
    one_of_each = {pod.owner or pod.uid: pod for pod in pods if not pod.owner or pod.owner.kind != "DaemonSet"}
    for pod in islice(one_of_each.values(), _MAX_WORKLOADS):
        if SchedulingCycle(state, pod_set_of(pod)).passing & started:
            return f"{pod.namespace}/{pod.name}"
    return ""
