"""Gangs in what-if. Trials place their pods as kube-scheduler would, one by one."""

from collections import Counter

from msgspec.structs import replace

from scheduling.simulator.caveats import Caveat
from scheduling.simulator.cycle import SchedulingCycle
from scheduling.simulator.gangs import CHOICE, always_fit, never_fit
from scheduling.simulator.podset import PodSet
from scheduling.simulator.state.nodesets import union
from scheduling.simulator.what_if.scenario import Scenario
from scheduling.simulator.what_if.successors import Successor
from scheduling.simulator.what_if.trial import Trial


def doubt_the_choice(scenario: Scenario, trial: Trial) -> None:
    """Give the gangs' pods a caveat, unless it provably does not matter which nodes their scheduler picks."""
    moved = {each: count for each, count in scenario.needed.items() if each.pod_set.modelled_gang}
    if not moved:
        return
    state, roles = trial.state.fork(), _roles(moved)
    for replica in map(trial.replica, scenario.displaced):
        if replica.successor in moved and replica.position is not None:
            state.remove_replica(replica.successor.pod_set, replica.position)
    state.refresh()
    if trial.fails:
        certain = len(roles) == 1 or never_fit(state, roles)
    else:  # An upgrade moves pods more than once, so its end shows too little.
        certain = scenario.surge is None and always_fit(state, roles) and _others_have_spare(scenario, trial, roles)
    for each in () if certain else moved:
        trial.caveats.setdefault(each, {})[Caveat(CHOICE, voids_yes=True, voids_no=True)] = None


def _roles(moved: dict[Successor, int]) -> list[PodSet]:
    """Volcano's Job labels each pod with its index, so equal pods may have different successors."""
    first: dict[object, PodSet] = {}
    counts: Counter[object] = Counter()
    for each, count in moved.items():
        key = each.pod.namespace, id(each.pod.spec), each.pod.packed_resources, each.pod.volumes
        first.setdefault(key, each.pod_set)
        counts[key] += count
    return [replace(first[key], replicas=count) for key, count in counts.items()]


def _others_have_spare(scenario: Scenario, trial: Trial, roles: list[PodSet]) -> bool:
    """Each of the gangs' pods can spoil only one node for the other pods that move."""
    nodes, pods = trial.state.nodes, sum(each.replicas for each in roles)
    contested = union(nodes.for_daemon_set(each.spec) for each in roles)
    for successor in scenario.needed:
        if not successor.pod_set.modelled_gang and nodes.for_daemon_set(successor.pod_set.spec) & contested:
            cycle = SchedulingCycle(trial.state, successor.pod_set)
            spare = cycle.passing_all_but([each for each in cycle.filters if not each.node_local])
            if (spare & successor.reach(trial.state)).bit_count() < pods:
                return False
    return True


def broken_gang(scenario: Scenario, trial: Trial, successor: Successor) -> tuple[int, int] | None:
    """If its gang ends up below its minimum: how many of the gang's pods have moved, and how many more it needs."""
    gang, key = successor.pod_set.modelled_gang, successor.pod_set.gang_key
    if gang is None or gang.min_member <= 1:
        return None
    own = [each for each in scenario.needed if each.pod_set.modelled_gang and each.pod_set.gang_key == key]
    waiting = sum(len(trial.waiting.get(each, ())) for each in own)
    lacking = gang.min_member - gang.running + waiting
    return (sum(scenario.needed[each] for each in own) - waiting, min(lacking, waiting)) if lacking > 0 else None
