"""Dedicated nodes must not hide the loss of every node on which a pod without tolerations can run."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta

from scheduling.kinds.node import Node
from scheduling.kinds.pod import Pod, belongs_to_node
from scheduling.rules.node_health import dedicating_taints, is_dedicated, is_for_workloads
from scheduling.rules.readiness.base import Check, CheckInputs, Problem, State
from scheduling.rules.readiness.nodes import SCALED_UP_WITHIN
from scheduling.rules.selectors import tolerated
from scheduling.rules.text import first_few, pluralize

# An autoscaler removes such nodes, and may then fail to add any. A cluster that never had one is meant to have none.
REMEMBERED_FOR = timedelta(days=7)
QUIET_FOR = timedelta(minutes=10)
_EVICTED_WITHIN = timedelta(minutes=5)
_SEEN_NOTE = "untainted_node_seen"
_TIMER = "untainted/none_usable"
_BINDING_NOTE = "untainted/last_binding"


def check(inputs: CheckInputs) -> Iterator[Check]:
    timers, count, now = inputs.evidence.timers, inputs.count, inputs.now
    last_binding = timers.recall(_BINDING_NOTE, datetime)
    timers.remember(_BINDING_NOTE, None)
    if exists := not all(map(is_dedicated, count.nodes)):
        timers.remember(_SEEN_NOTE, now.replace(second=0, microsecond=0))
    seen = timers.recall(_SEEN_NOTE, datetime)
    if not seen or now - seen > REMEMBERED_FOR:
        return
    if not count.has_room or not all(map(is_dedicated, count.with_room())):
        return
    overdue = timers.expired(_TIMER, SCALED_UP_WITHIN, now=now)
    # An autoscaler leaves no node for a pod that fitted none before, and rightly adds none.
    waiting = [pod for pod in inputs.evidence.waiting.long if exists or pod.created >= seen - _EVICTED_WITHIN]
    if len(namespaces := _tolerating_none(waiting, count.with_room())) < 2:
        return
    # Remembered, because the pod that was bound may finish, and then leaves the cache.
    last_binding = max(filter(None, (last_binding, *_bindings(inputs))), default=None)
    timers.remember(_BINDING_NOTE, last_binding)
    starting = not overdue and not all(map(is_dedicated, count.starting))
    busy = last_binding is not None and now - last_binding < QUIET_FOR
    yield Check(
        "Untainted nodes",
        State.DEGRADED if starting or busy else State.NOT_READY,
        f"Only tainted nodes are usable, and pods in {pluralize(len(namespaces), 'namespace')} tolerate none of them.",
        Problem.NO_USABLE_NODE,
        since=None if timers.one_look else timers.running[_TIMER].since,
        evidence=(
            f"Pods have been unschedulable for 10 minutes in {first_few(namespaces)}.",
            "Other pods are still being bound." if busy else "No pod has been bound in that time.",
        ),
        advice="Uncordon, repair or add nodes without taints. If an autoscaler should add them, read its log.",
    )


def _tolerating_none(pods: list[Pod], nodes: Iterable[Node]) -> set[str]:
    """The namespaces of the pods that tolerate none of these nodes."""
    pools = {tuple(dedicating_taints(node)) for node in nodes}
    waiting = {(pod.namespace, pod.spec.tolerations) for pod in pods if not belongs_to_node(pod)}
    return {
        namespace
        for namespace, tolerations in waiting
        if not any(all(tolerated(taint, tolerations) for taint in taints) for taints in pools)
    }


def _bindings(inputs: CheckInputs) -> Iterator[datetime | None]:
    if cluster_usage := inputs.evidence.cluster_usage:
        for node_usage in cluster_usage.nodes.values():
            if node_usage.virtual or is_for_workloads(node_usage.node):
                yield from (pod.scheduled_at for pod in node_usage.pods if not belongs_to_node(pod))
