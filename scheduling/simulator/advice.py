"""Changes that might let a workload's pods run. One is suggested only after it was tried on all of them."""

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass

from scheduling.kinds.common.quantities import gpus
from scheduling.kinds.node import CORDON, Node
from scheduling.kinds.pod import Pod
from scheduling.rules.node_health import failure, is_for_workloads
from scheduling.rules.text import first_few, join_and, pluralize
from scheduling.simulator.admission.quota_ledger import Shortfall
from scheduling.simulator.cycle import SchedulingCycle
from scheduling.simulator.filters.base import Cost
from scheduling.simulator.podset import PodSet
from scheduling.simulator.results import Cause, Suggestion
from scheduling.simulator.state.nodesets import NodeSet, members, set_of, union

_MAX_UNCORDONED = 3


@dataclass(frozen=True, slots=True)
class Change:
    advice: str  # With no full stop.
    pod_set: PodSet  # With the change made.
    cost: Cost
    to_template: bool = True  # Otherwise `pod_set` is as it was, or only stands for the effect.
    uncordoned: tuple[str, ...] = ()
    raised: tuple[Shortfall, ...] = ()  # The quotas are raised by what is missing.
    deleted: tuple[Pod, ...] = ()
    recreated: bool = False  # The workload is deleted with its pods, and then applied.


@dataclass(frozen=True, slots=True)
class Tried:
    pods: int  # How many would run.
    nodes: Collection[str]
    proviso: str = ""  # A sentence on what else the change takes.


def suggest(changes: Iterable[Change], tried: Callable[[Change], Tried], wanted: int, now: int) -> Suggestion | None:
    """The mildest change with which all the wanted pods run, or else the one with which most do."""
    best: tuple[Change, Tried] | None = None
    for change in sorted({each.advice: each for each in changes}.values(), key=lambda each: each.cost):
        result = tried(change)
        if result.pods > (best[1].pods if best else now):
            best = change, result
        if result.pods >= wanted:
            break
    if best is None:
        return None
    change, result = best
    if wanted == 1:
        effect = "it would run"
    else:
        effect = f"{'all' if result.pods >= wanted else f'{result.pods:,} of'} {pluralize(wanted, 'pod')} would run"
    names = sorted(result.nodes)
    sentence = f"{change.advice}: then {effect} (on {first_few(names)}). {result.proviso}".strip()
    return Suggestion(sentence=sentence, pods=result.pods, node_count=len(names), nodes=tuple(names[:5]))


def scheduling_changes(cycle: SchedulingCycle, counts: Collection[int]) -> Iterator[Change]:
    """For a cycle that has placed nothing. `counts` are the numbers of pods for which it is worth finding room."""
    if cycle.rejection:
        return
    for each in cycle.filters:
        among = cycle.passing_all_but([each]) & ~cycle.state.nodes.not_ready
        for count in sorted(counts):
            yield from (Change(one.advice, one.pod_set, one.cost) for one in each.remedies(among, count))
    if cycle.state.nodes.cordoned and not cycle.pod_set.per_node:
        yield from _uncordoning(cycle)


def _uncordoning(cycle: SchedulingCycle) -> Iterator[Change]:
    """One node, then two, and so on."""
    state, pod_set = cycle.state, cycle.pod_set
    among = cycle.passing_all_but([each for each in cycle.filters if each.cause in (Cause.CORDON, Cause.TAINTS)])
    tainted = union(nodes for taint, nodes in state.nodes.untolerated(pod_set.spec).items() if taint.key != CORDON.key)
    cordoned = members(among & state.nodes.cordoned & ~tainted)
    among = set_of(position for position in cordoned if _is_worth_uncordoning(state.nodes[position], pod_set))
    chosen: NodeSet = 0
    for _ in range(min(among.bit_count(), _MAX_UNCORDONED)):
        chosen |= 1 << state.emptiest(among & ~chosen)
        names = state.nodes.names(chosen)
        yield Change(f"Uncordon {join_and(names)}", pod_set, Cost.MEDIUM, to_template=False, uncordoned=names)


def _is_worth_uncordoning(node: Node, pod_set: PodSet) -> bool:
    wastes_gpus = gpus(node.allocatable) and not gpus(pod_set.requests)
    return is_for_workloads(node) and not failure(node) and not wastes_gpus
