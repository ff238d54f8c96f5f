"""The suggestion for a group of pending pods. It is tried on all of them, beside what runs."""

from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from scheduling.kinds.common.podspec import Toleration
from scheduling.kinds.node import CORDON
from scheduling.kinds.pod import Pod
from scheduling.simulator.admission.steps import admit
from scheduling.simulator.advice import Change, Tried, scheduling_changes, suggest
from scheduling.simulator.cycle import SchedulingCycle
from scheduling.simulator.podset import PodSet, pod_set_of
from scheduling.simulator.results import Cause, Suggestion
from scheduling.simulator.state.cluster import ClusterState
from scheduling.simulator.state.nodesets import NodeSet, first, union

MAX_UNLIKE_PODS = 20  # Those with claims or a node of their own each take a scheduling cycle.

_PROVISOS = {
    "Job": "A Job's template cannot be changed: delete the Job and create it again.",
    "Pod": "A pod cannot be changed like that: delete it and create it again.",
    "ReplicaSet": "Then delete the pending pods, which a ReplicaSet does not replace.",
    "StatefulSet": "Then delete the pending pods, which a StatefulSet may not replace by itself.",
}


def pending_suggestion(cycle: SchedulingCycle, pods: Sequence[Pod]) -> Suggestion | None:
    """The cycle is that of the first pod."""
    pinned = cycle.pod_set.kind == "DaemonSet"
    alike = not pinned and all(pod.claim_names == pods[0].claim_names for pod in pods)
    tried = pods if alike else pods[:MAX_UNLIKE_PODS]
    batches = [(cycle.pod_set, len(tried))] if alike else [(pod_set_of(pod), 1) for pod in tried]
    changes = scheduling_changes(cycle, {1} if pinned else {1, len(tried)})
    suggestion = suggest(changes, partial(_tried, cycle.state, batches), len(tried), 0)
    if suggestion and len(tried) < len(pods):
        return replace(suggestion, sentence=f"{suggestion.sentence} That is for the {len(tried)} oldest.")
    return suggestion


def _tried(state: ClusterState, batches: Sequence[tuple[PodSet, int]], change: Change) -> Tried:
    if (refusal := admit(state, change.pod_set).refusal) and refusal.cause is Cause.LIMIT_RANGE:
        return Tried(0, ())
    state, spec, nodes = state.fork(), change.pod_set.spec, state.nodes
    among = nodes.all & ~nodes.not_ready
    if change.uncordoned:  # A toleration has the same effect, and spares us a new index of the nodes.
        spec = replace(spec, tolerations=(*spec.tolerations, Toleration(CORDON.key, "Exists")))
        among &= ~nodes.cordoned | union(map(nodes.named, change.uncordoned))
    placed, used = 0, NodeSet()
    for own, count in batches:
        its_spec = replace(spec, volumes=own.spec.volumes, affinity=own.spec.affinity)
        cycle = SchedulingCycle(state, replace(own, spec=its_spec, requests=change.pod_set.requests))
        while cycle.placed < count and (passing := cycle.passing & among):
            cycle.reserve(position := first(passing & ~used or passing))
            used |= 1 << position
        cycle.bind()
        placed += cycle.placed
    return Tried(placed, nodes.names(used), _PROVISOS.get(change.pod_set.kind, "") if change.to_template else "")
