"""Pods that start all at once or not at all, under a scheduler whose choice of nodes we do not model."""

from collections.abc import Sequence

from scheduling.kinds.common.quantities import Amounts, gpus, is_gpu, total
from scheduling.rules.checkpoints import checkpoint
from scheduling.rules.text import pluralize
from scheduling.simulator.choice import choice_matters
from scheduling.simulator.constraints import host_ports
from scheduling.simulator.cycle import SchedulingCycle
from scheduling.simulator.podset import PodSet
from scheduling.simulator.results import Diagnosis
from scheduling.simulator.state.cluster import ClusterState
from scheduling.simulator.state.nodesets import members, union

CHOICE = "It may depend on which nodes its scheduler picks, and we do not model its scores."


def shortage_sentence(state: ClusterState, pod_set: PodSet, placed: int, lacking: int, why: Diagnosis) -> str:
    """For a gang that is `lacking` some pods, in a state in which `placed` of this pod set have a node."""
    needed, each = placed + lacking, gpus(pod_set.requests)
    lead = "It starts only as a whole, and needs"
    if each and _wants_gpu_nodes(state, pod_set):
        have = {0: "none has", 1: "1 has"}.get(placed, f"{placed:,} have")
        return f"{lead} {pluralize(needed, 'node')} with {pluralize(each, 'GPU')}; {have} them."
    room = (
        f"{placed:,}. For the next one: {why.sentence[0].lower()}{why.sentence[1:]}"
        if placed
        else f"none. {why.sentence}"
    )
    return f"{lead} room for {pluralize(needed, 'such pod')}; there is room for {room}"


def _wants_gpu_nodes(state: ClusterState, pod_set: PodSet) -> bool:
    """Whether no node is large enough for two of its pods, and no further node has their GPUs free."""
    asked = {name: amount for name, amount in pod_set.requests.items() if is_gpu(name)}
    selected = state.nodes.selected_by(pod_set.spec)
    if selected & ~union(state.free.short_of(name, amount) for name, amount in asked.items()):
        return False
    sizes = {id(size := state.nodes[position].allocatable): size for position in members(selected)}
    return all(_slots(size, asked) < 2 for size in sizes.values())


def always_fit(state: ClusterState, pod_sets: Sequence[PodSet]) -> bool:
    """For pods that fit in one way: whether they provably do in any order, whichever nodes are picked."""
    if not choice_matters(state, pod_sets):
        return True
    pod_sets = [each for each in pod_sets if each.replicas or each.per_node]
    return all(_always_fits(state, each, [other for other in pod_sets if other is not each]) for each in pod_sets)


def _always_fits(state: ClusterState, pod_set: PodSet, others: list[PodSet]) -> bool:
    """Count its places in two ways that are both too low: with all other pods on every node, or each in its way."""
    cycle = SchedulingCycle(state, pod_set)
    if pod_set.per_node or host_ports(pod_set.spec) or not all(each.node_local for each in cycle.filters):
        return False
    if state.sets_room_aside or any(each.spec.affinity and each.spec.affinity.pod_anti_affinity for each in others):
        return False
    requests = {name: amount for name, amount in pod_set.requests.items() if amount > 0}
    of_others = total({name: amount * each.replicas for name, amount in each.requests.items()} for each in others)
    spoilt = sum(
        each.replicas * max(-(-each.requests.get(name, 0) // amount) for name, amount in requests.items())
        for each in others
    )
    alone = crowded = 0
    for position in members(cycle.passing):
        checkpoint()
        free = state.free[position]
        alone += _slots(free, requests)
        crowded += _slots({name: free.get(name, 0) - of_others.get(name, 0) for name in requests}, requests)
        if max(crowded, alone - spoilt) >= pod_set.replicas:
            return True
    return False


def never_fit(state: ClusterState, pod_sets: Sequence[PodSet]) -> bool:
    """Whether one pod set has too few places even alone, or all ask for more than their nodes have free."""
    reached = 0
    for each in pod_sets:
        cycle = SchedulingCycle(state, each)
        requests = {name: amount for name, amount in each.requests.items() if amount > 0}
        nodes = cycle.passing_all_but([other for other in cycle.filters if not other.node_local])
        if sum(_slots(state.free[position], requests) for position in members(nodes)) < each.replicas:
            return True
        reached |= nodes
    free = total({name: max(0, amount) for name, amount in state.free[at].items()} for at in members(reached))
    asked = total({name: amount * each.replicas for name, amount in each.requests.items()} for each in pod_sets)
    return any(amount > free.get(name, 0) for name, amount in asked.items())


def _slots(free: Amounts, requests: Amounts) -> int:
    return max(0, min(free.get(name, 0) // amount for name, amount in requests.items()))
