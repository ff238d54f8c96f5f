"""The fewest nodes, of shapes that the cluster has, with which a scenario ends well."""

import dataclasses
from abc import ABC, abstractmethod
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from math import ceil

from msgspec.structs import replace

from scheduling.kinds.common.quantities import total
from scheduling.kinds.node import ZONE
from scheduling.rules.usage_fields import pool_of
from scheduling.simulator.cycle import SchedulingCycle
from scheduling.simulator.results import Cause
from scheduling.simulator.scale_up.new_nodes import copies, copy_of, join
from scheduling.simulator.state.cluster import ClusterState
from scheduling.simulator.state.nodesets import NodeSet, first, union
from scheduling.simulator.what_if.results import NewNodes, WhatIf
from scheduling.simulator.what_if.scenario import Scenario
from scheduling.simulator.what_if.successors import Successor
from scheduling.simulator.what_if.trial import Trial
from scheduling.simulator.what_if.verdict import trials

Mix = Counter[int]  # How many copies of the node at each position.

_MAX_WORK = 150_000  # See `Placing.work`.
_MIN_TRIALS = 8  # Where the work allows fewer, the first estimate stands.
_MAX_ROUNDS = 8
_MAX_SHAPES = 24


@dataclass(frozen=True, slots=True)
class Addition:
    mix: Mix
    estimate: bool = False  # There was no time to show that so many are enough, and that fewer are not.

    def added_to(self, answer: WhatIf, state: ClusterState, cluster: str = "") -> WhatIf:
        likes = ((state.nodes[position], count) for position, count in self.mix.most_common())
        new_nodes = tuple(
            NewNodes(
                count=count,
                like=node.name,
                cluster=cluster,
                zone=node.zone,
                pool=pool_of(node)[1],
                allocatable=node.allocatable,
            )
            for node, count in likes
        )
        notes = answer.notes + ("With so many pods, the nodes to add are an estimate.",) * self.estimate
        return replace(answer, nodes_to_add=self.mix.total(), new_nodes=new_nodes, notes=notes)


def nodes_to_add(scenario: Scenario, failed: Trial) -> Addition | None:
    """None if no number of them helps."""
    search, mix = _ScenarioSearch(scenario), Mix()
    trial: Trial | None = failed
    for _ in range(_MAX_ROUNDS):
        if trial is None:
            return search.fewest(mix)
        if not (more := search.pack(trial)):
            return None
        mix += more
        if failed.placing.work * _MIN_TRIALS > _MAX_WORK:
            return Addition(mix, estimate=True)
        trial = search.failing_trial(mix)
    return None


class Search(ABC):
    def __init__(self, state: ClusterState) -> None:
        self.state = state
        self.work = 0
        self._shapes: dict[int, None] = {}  # Those that may be of use.
        self._added = 0
        self._cut_short = False

    @abstractmethod
    def ends_well(self, mix: Mix) -> bool:
        """Adds to `work` what it took to find out."""

    def by_doubling(self, most: int) -> Addition | None:
        """Where nothing says which shapes are needed. None if `most` of each are too few, or the time is up."""
        self._shapes = dict.fromkeys(self._shapes_of([self.state.nodes.all]))
        for power in range(most.bit_length() + 1):
            if self._is_enough(mix := Mix(dict.fromkeys(reversed(self._shapes), 2**power))):
                return self.fewest(mix)
        return None

    def fewest(self, mix: Mix) -> Addition:
        """From a mix that is enough. One shape alone may do with fewer, and is better than as many of several."""
        for shape in list(mix):
            mix = self._trimmed(mix, shape)
        for shape in self._shapes:
            alone = Mix({shape: mix.total() - (len(mix) == 1)})
            if mix.keys() != {shape} and self._is_enough(alone):
                mix = self._trimmed(alone, shape)
        return Addition(mix, estimate=self._cut_short)

    def grown(self, mix: Mix) -> ClusterState:
        self._join(state := self.state.fork(), mix)
        state.refresh()
        return state

    def _trimmed(self, mix: Mix, shape: int) -> Mix:
        """With as few of one shape as are enough. The estimate is usually right, so one fewer is tried first."""

        def with_count(count: int) -> Mix:
            return +Mix({**mix, shape: count})

        if not self._is_enough(with_count(fewer := mix[shape] - 1)):
            return mix
        return with_count(bisect_left(range(fewer), True, key=lambda count: self._is_enough(with_count(count))))

    def _is_enough(self, mix: Mix) -> bool:
        if not mix.total():
            return False
        self._cut_short = self.work >= _MAX_WORK
        return not self._cut_short and self.ends_well(mix)

    def _shapes_of(self, among: Iterable[NodeSet]) -> list[int]:
        """A node of each shape, the largest first."""
        likes = {each.like for nodes in among for each in copies(self.state, nodes)}
        return sorted((like for like in likes if like is not None), key=lambda like: _size(self.state, like))

    def _join(self, state: ClusterState, mix: Mix) -> dict[int, int]:
        """Gives the shape at each new position."""
        named = {f"(added node {self._added + number})": shape for number, shape in enumerate(mix.elements(), 1)}
        self._added += len(named)
        shapes = {shape: copy_of(self.state, shape) for shape in mix}
        join(state, {name: shapes[shape] for name, shape in named.items()})
        return {state.nodes.positions[name]: shape for name, shape in named.items()}


class _ScenarioSearch(Search):
    def __init__(self, scenario: Scenario) -> None:
        super().__init__(scenario.state)
        self._scenario = scenario

    def ends_well(self, mix: Mix) -> bool:
        return self.failing_trial(mix) is None

    def failing_trial(self, mix: Mix) -> Trial | None:
        for trial in trials(dataclasses.replace(self._scenario, state=self.grown(mix))):
            self.work += trial.placing.work
            if trial.fails:
                return trial
        return None

    def pack(self, trial: Trial) -> Mix:
        """New nodes that hold what a trial left over, each filled before the next. Empty if some pods fit on none."""
        left = Counter(each.successor for each in trial.unplaced())
        held = Counter(each.successor for each, _ in trial.kept if each.successor in left)
        takers = self._takers(trial, left)
        if not all(takers.values()):
            return Mix()
        state, shape_of, used, growth = trial.state.fork(), dict[int, int](), NodeSet(), 1
        left, placed = left + held, Counter({each: trial.next_replica(each) for each in left})
        while left:
            shape_of |= self._join(state, Mix({shape: n * growth for shape, n in _needs(state, left, takers).items()}))
            state.refresh()
            new, before = union(1 << position for position in shape_of), left.total()
            for successor in sorted(left, key=lambda each: -each.pod_set.requests.get("cpu", 0)):
                cycle = SchedulingCycle(state, successor.pod_set, placed[successor])
                while cycle.placed < placed[successor] + left[successor] and (passing := cycle.passing):
                    cycle.reserve(position := first(passing & (used | ~new) or passing))
                    used |= 1 << position
                cycle.bind()
                left[successor] -= cycle.placed - placed[successor]
                placed[successor] = cycle.placed
            left, growth = +left, growth * 2
            if left.total() == before:
                return Mix()
        return Mix(shape for position, shape in shape_of.items() if used >> position & 1)

    def _takers(self, trial: Trial, left: Mapping[Successor, int]) -> dict[Successor, list[int]]:
        """For each, the largest shape in each zone that takes it, but for spread."""
        before, state = self._scenario.state, trial.state.fork()
        dead = union(before.nodes.domains(ZONE).get(zone, 0) for zone in self._scenario.dead_zones)
        wanted = {before.nodes.for_daemon_set(each.pod_set.spec) & each.reach(before) & ~dead for each in left}
        shape_of = self._join(state, Mix(self._shapes_of(sorted(wanted)[:_MAX_SHAPES])))
        state.refresh()
        takers = {}
        for successor in left:
            cycle = SchedulingCycle(state, successor.pod_set, trial.next_replica(successor))
            passing = cycle.passing_all_but([each for each in cycle.filters if each.cause is Cause.SPREAD])
            taking = [shape for at, shape in shape_of.items() if passing >> at & 1 and not cycle.rejection]
            self._shapes |= dict.fromkeys(taking)
            takers[successor] = list({before.nodes[shape].zone: shape for shape in reversed(taking)}.values())
        return takers


def _size(state: ClusterState, position: int) -> tuple[object, ...]:
    """The largest sorts first."""
    node = state.nodes[position]
    return -node.allocatable.get("cpu", 0), -node.allocatable.get("memory", 0), node.name


def _needs(state: ClusterState, left: Mapping[Successor, int], takers: Mapping[Successor, list[int]]) -> Mix:
    """About how many of each shape would hold all the pods that it takes, the largest shapes first."""
    needs = Mix()
    for shape in sorted({shape for each in left for shape in takers[each]}, key=lambda shape: _size(state, shape)):
        requests = total(each.pod_set.requests for each, n in left.items() if shape in takers[each] for _ in range(n))
        size = state.nodes[shape].allocatable
        needs[shape] = ceil(1.25 * max(amount / (size.get(name) or 1) for name, amount in requests.items()))
    return needs
