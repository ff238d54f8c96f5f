"""Why no node takes a pod: the cause, the funnel and the nearest misses."""

from collections import Counter
from collections.abc import Iterable, Iterator

from scheduling.rules.text import join_and
from scheduling.simulator.cycle import SchedulingCycle
from scheduling.simulator.filters.base import Filter
from scheduling.simulator.results import Cause, Diagnosis, FunnelStep, NearMiss
from scheduling.simulator.state.nodesets import NodeSet, first, has

MAX_NEAR_MISSES = 3


def diagnose(cycle: SchedulingCycle, *, nearest: bool = True) -> Diagnosis:
    """For a cycle that no node passes, and that has placed no replica itself."""
    state = cycle.state
    if cycle.rejection:
        return cycle.rejection
    if not state.nodes.all:
        return Diagnosis(cause=Cause.NO_NODES, sentence="The cluster has no nodes.")
    if state.refresh():  # The nearest misses are found through the indexes.
        cycle = SchedulingCycle(state, cycle.pod_set, cycle.placed)
    deciding, among = deciding_filter(cycle.filters, state.nodes.all)
    assert deciding is not None
    return Diagnosis(
        cause=deciding.cause,
        sentence=f"{_subject(cycle, among)} {deciding.describe(among)}.",
        funnel=funnel(cycle),
        nearest=tuple(near_miss(cycle, position) for position in _nearest(cycle)) if nearest else (),
    )


def deciding_filter(filters: Iterable[Filter], left: NodeSet) -> tuple[Filter | None, NodeSet]:
    """The filter that removes the last nodes, and those nodes; or None, and the nodes that pass.

    Where a pod wants to be goes first. In the scheduler's order, a pod that selects tainted nodes would be told that
    its selector is at fault.
    """
    for each in sorted(filters, key=lambda each: not each.selects_nodes):
        if left & each.blocked == left:
            return each, left
        left &= ~each.blocked
    return None, left


def funnel(cycle: SchedulingCycle) -> tuple[FunnelStep, ...]:
    removed: Counter[Cause] = Counter()  # The filters for volumes share a cause.
    for each, nodes in first_failures(cycle, cycle.state.nodes.all):
        removed[each.cause] += nodes.bit_count()
    steps, left = [], len(cycle.state.nodes)
    for cause, count in removed.items():
        left -= count
        steps.append(FunnelStep(filter=cause, label=cause.label, removed=count, left=left))
    return tuple(steps)


def first_failures(cycle: SchedulingCycle, among: NodeSet) -> Iterator[tuple[Filter, NodeSet]]:
    """As in the scheduler, each node counts for the first filter that it fails."""
    for each in cycle.filters:
        if nodes := among & each.blocked:
            among &= ~nodes
            yield each, nodes


def near_miss(cycle: SchedulingCycle, position: int) -> NearMiss:
    name = cycle.state.nodes[position].name
    failed = [each for each in cycle.filters if has(each.blocked, position)]
    obstacles = [text for each in failed for text in each.obstacles(position)]
    lead = name if any(each.checks_room for each in failed) else f"{name} has room but"
    return NearMiss(node=name, obstacles=tuple(obstacles), sentence=f"{lead} {join_and(obstacles)}.")


def _subject(cycle: SchedulingCycle, among: NodeSet) -> str:
    nodes = cycle.state.nodes
    if among.bit_count() == 1:
        return f"The only node{'' if among == nodes.all else ' left for it'}, {nodes[first(among)].name},"
    return "Every node" if among == nodes.all else f"Each of the {among.bit_count():,} nodes left for it"


def _nearest(cycle: SchedulingCycle) -> list[int]:
    """Nodes that fail the fewest filters, with different filters among them where there are any."""
    chosen: list[int] = []
    room_first = sorted(cycle.filters, key=lambda each: not each.checks_room)
    for tier in _tiers(cycle):
        while tier:
            seen = 0
            for each in room_first:
                if among := tier & each.blocked & ~seen:
                    chosen.append(each.closest(among))
                    if len(chosen) == MAX_NEAR_MISSES:
                        return chosen
                    tier &= ~(1 << chosen[-1])
                    seen |= among
    return chosen


def _tiers(cycle: SchedulingCycle) -> Iterator[NodeSet]:
    """The nodes that fail one filter, then two, and so on. Those that the pod selects lead each tier."""
    failing = [cycle.state.nodes.all] + [0] * len(cycle.filters)
    for each in cycle.filters:
        for count in range(len(cycle.filters), 0, -1):
            failing[count] = failing[count] & ~each.blocked | failing[count - 1] & each.blocked
        failing[0] &= ~each.blocked
    selected = cycle.state.nodes.selected_by(cycle.pod_set.spec)
    for nodes in failing[1:]:
        yield nodes & selected
        yield nodes & ~selected
