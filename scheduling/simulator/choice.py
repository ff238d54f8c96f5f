"""Whether the scheduler's choice of nodes can change how many pods run. Where it cannot, scoring is a waste of time."""

from collections.abc import Sequence
from functools import partial
from itertools import islice

from scheduling.kinds.common.podspec import PodSpec
from scheduling.kinds.node import HOSTNAME
from scheduling.rules.selectors import flattened
from scheduling.simulator.constraints import affinity_terms, anti_affinity_terms, hard_constraints
from scheduling.simulator.cycle import SchedulingCycle
from scheduling.simulator.podset import PodSet
from scheduling.simulator.preemption import may_preempt
from scheduling.simulator.results import Cause
from scheduling.simulator.scheduling_queue import can_be_bound, is_active
from scheduling.simulator.state.cluster import ClusterState
from scheduling.simulator.state.nodesets import members, set_of


def choice_matters(state: ClusterState, pod_sets: Sequence[PodSet]) -> bool:
    """False only if as many of these pods run whichever nodes the scheduler picks, and in whatever order."""
    pod_sets = [each for each in pod_sets if each.replicas or each.per_node]
    if any(_shares_a_claim(state, each) or _devices_can_differ(state, each) for each in pod_sets):
        return True
    lowest = min((each.spec.priority for each in pod_sets), default=0)
    rivals = [pod for pod in state.waiting if pod.spec.priority >= lowest and can_be_bound(pod)]
    rivals = rivals if state.opened else [pod for pod in rivals if is_active(pod) or affinity_terms(pod.spec)]
    if not rivals and len(pod_sets) <= 1 and all(map(_fills_up_alike, pod_sets)):
        return False
    specs = [*(each.spec for each in pod_sets), *(pod.spec for pod in rivals)]
    if any(each.per_node for each in pod_sets) or any(map(_wide_anti_affinity, specs)):
        return True
    pods = sum(each.replicas for each in pod_sets) + len(rivals)
    # Among pods of different priorities, a victim's successor or the victim itself may be one that we count.
    same_priority = len({spec.priority for spec in specs}) == 1
    return not all(_always_has_a_node(state, each, pods, preempting=same_priority) for each in pod_sets)


def never_short_of_nodes(state: ClusterState, pod_sets: Sequence[PodSet]) -> bool:
    """Whether every one of these pods finds a node, wherever the others go and whichever running pods leave."""
    if state.waiting or any(each.per_node or _wide_anti_affinity(each.spec) for each in pod_sets):
        return False
    pods = sum(each.replicas for each in pod_sets)
    return all(_always_has_a_node(state, each, pods, preempting=False) for each in pod_sets)


def _shares_a_claim(state: ClusterState, pod_set: PodSet) -> bool:
    """Then even a single pod may start on some of the nodes that take it, and not on others."""
    sources = filter(None, (each.persistent_volume_claim for each in pod_set.spec.volumes))
    return any(state.mounts.users(f"{pod_set.namespace}/{source.claim_name}") for source in sources)


def _devices_can_differ(state: ClusterState, pod_set: PodSet) -> bool:
    """All replicas follow the first to the devices that they share. Some victims of a preemption give devices back."""
    if pod_set.replicas == 1 or not state.devices.needed_by(pod_set):
        return False
    shared = any(each.resource_claim_name for each in pod_set.spec.resource_claims)
    return shared or pod_set.spec.priority > state.pods.lowest_priority


def _wide_anti_affinity(spec: PodSpec) -> set[str]:
    """The topology keys by which a pod keeps others from more than its own node."""
    return {term.topology_key for term in anti_affinity_terms(spec)} - {HOSTNAME}


def _fills_up_alike(pod_set: PodSet) -> bool:
    """Each node has room for so many replicas, and one rule about domains stops them at the same count in any order."""
    spec = pod_set.spec
    if pod_set.replicas == 1 and not pod_set.per_node:
        return True
    has_claims = pod_set.new_claims or any(each.persistent_volume_claim for each in spec.volumes)
    rules = len(hard_constraints(spec)) + len(_wide_anti_affinity(spec))
    return not has_claims and not affinity_terms(spec) and rules <= 1


def _always_has_a_node(state: ClusterState, pod_set: PodSet, pods: int, *, preempting: bool) -> bool:
    """Whether a node that gets none of so many pods will take a replica, wherever the others went."""
    constraints = hard_constraints(pod_set.spec)
    keys = [each.topology_key for each in constraints if each.topology_key != HOSTNAME]
    if len(state.nodes) < pods or len(keys) > 1 or affinity_terms(pod_set.spec):
        return False
    cycle = SchedulingCycle(state, pod_set)
    if not all(each.node_local or each.cause in (Cause.AFFINITY, Cause.SPREAD) for each in cycle.filters):
        return False
    free = cycle.passing_all_but([each for each in cycle.filters if each.cause is Cause.SPREAD])
    nodes = cycle.passing_all_but([each for each in cycle.filters if each.cause is Cause.SPREAD or each.checks_room])
    for each in constraints:
        if (each.min_domains or 1) > 1:
            return False
        nodes &= state.nodes.labelled(each.topology_key)
        if each.topology_key == HOSTNAME:  # A node with no matching pod never makes a skew.
            nodes &= ~set_of(state.pods.matching(pod_set.namespace, flattened(each.label_selector)))
    # Nor does the emptiest domain, whichever that is.
    domains = state.nodes.domains(keys[0]).values() if keys else [nodes]
    for domain in domains:
        lacking = pods - (nodes & domain & free).bit_count()
        full = members(nodes & domain & ~free) if preempting and may_preempt(cycle) else ()
        if lacking > 0 and len(list(islice(filter(partial(_can_make_room, cycle), full), lacking))) < lacking:
            return False
    return True


def _can_make_room(cycle: SchedulingCycle, position: int) -> bool:
    pods = [pod for pod in cycle.state.pods_on(position) if pod.spec.priority < cycle.pod_set.spec.priority]
    excesses = [each.excess(position, pods) for each in cycle.filters if each.checks_room]
    return all(found is not None and all(sum(each.shares) >= each.amount for each in found) for found in excesses)
