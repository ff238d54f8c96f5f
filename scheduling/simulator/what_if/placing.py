"""Finds nodes for replacements, with as many of the scheduler's scores as there is time for."""

from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass, field
from enum import Enum, auto

from scheduling.kinds.common.quantities import Amounts, gpus
from scheduling.rules.checkpoints import checkpoint
from scheduling.simulator.caveats import Caveat
from scheduling.simulator.cycle import ENABLED_FILTERS, SchedulingCycle
from scheduling.simulator.podset import PodSet
from scheduling.simulator.preemption import may_preempt
from scheduling.simulator.rollout.chance import Chance
from scheduling.simulator.scheduler import Moves, Scheduler
from scheduling.simulator.scoring import NodeResources, Scoring
from scheduling.simulator.scoring.base import MAX_SCORE, Levels
from scheduling.simulator.state.cluster import ClusterState
from scheduling.simulator.state.nodesets import NodeSet, members, nth, set_of, union

MAX_SCORED = 20_000  # Pods to place, times nodes. Up to here the scores are exact.
_ALL_BUT_ROOM = tuple(each for each in ENABLED_FILTERS if not each.checks_room)
_CYCLE_WORK = 8  # In units of about what it takes to score a node.


class Scores(Enum):
    NONE = auto()  # Each pod goes to the emptiest node. A trial that ends well in this way shows nothing.
    ROUGH = auto()  # All the scores, but those for cpu and memory leave out the pod's own requests.
    EXACT = auto()


@dataclass(slots=True, kw_only=True)
class Placed(Moves):
    positions: list[int] = field(default_factory=list)
    caveats: list[Caveat] = field(default_factory=list)
    node_local: bool = True  # Pods that leave other nodes cannot help those that are left over.
    passing: NodeSet | None = None  # But for room. Known only if `node_local`, and not with exact scores.


class Placing:
    def __init__(self, state: ClusterState, chance: Chance, scores: Scores) -> None:
        self.work = 0  # It bounds the time, for which a pure rule has no clock.
        self._state, self._chance, self._scores = state, chance, scores
        self._room = None if scores is Scores.EXACT or state.sets_room_aside else state.extension(Room)
        self._exact = scores is not Scores.NONE and self._room is None
        self._scheduler = Scheduler(state, tie_break=chance.pick if self._exact else None, scored=self._exact)

    def place_waiting(self) -> Moves:
        """The cluster's own pending pods."""
        return self._scheduler.schedule_waiting() if self._state.waiting else Moves()

    def place(self, pod_set: PodSet, count: int, first_replica: int = 0) -> Placed:
        self.work += _CYCLE_WORK + count + self._exact * len(self._state.nodes)
        placed = Placed()
        if self._room:
            cycle = SchedulingCycle(self._state, pod_set, first_replica, _ALL_BUT_ROOM)
            placed.node_local = all(each.node_local for each in cycle.filters)
            placed.passing = cycle.passing if placed.node_local else None
            placed.positions, placed.caveats = self._fill(self._room, cycle, count), cycle.caveats()
            if len(placed.positions) == count or not may_preempt(cycle):
                return placed
        done = len(placed.positions)
        scheduled = self._scheduler.schedule(pod_set, count - done, placed=first_replica + done)
        return Placed(
            scheduled.victims,
            scheduled.overtaken_by,
            positions=placed.positions + scheduled.positions,
            caveats=placed.caveats + scheduled.caveats,
            node_local=all(each.node_local for each in scheduled.cycle.filters),
        )

    def _fill(self, room: "Room", cycle: SchedulingCycle, count: int) -> list[int]:
        requests = {name: amount for name, amount in cycle.pod_set.requests.items() if amount > 0}
        node_local = all(each.node_local for each in cycle.filters)
        scoring = Scoring(cycle, room) if self._scores is Scores.ROUGH else None
        room.catch_up()
        cycle.review()
        positions, passing, short, best = list[int](), cycle.passing, 0, 0
        while len(positions) < count:
            if not best:
                if not (choices := passing & ~short):
                    break
                for each in () if node_local else cycle.filters:
                    choices = choices & ~each.avoided or choices
                best = scoring.best(choices) if scoring else room.emptiest(choices)
            position = nth(best, self._chance.pick(best.bit_count())) if scoring else best.bit_length() - 1
            if not room.take(position, requests):
                short = (short or room.known_short(requests)) | 1 << position
                best &= ~short
                continue
            positions.append(position)
            best = 0
            if scoring:
                scoring.reserve(position)
            if node_local:
                cycle.unbound[position] += 1
            else:
                cycle.reserve(position)
                passing = cycle.passing
                if len(positions) < count:
                    cycle.review()
        cycle.bind()
        return positions


class Room(NodeResources):
    """An extension of `ClusterState` that keeps the nodes in order of emptiness.

    It stands in for NodeResourcesFit and for the scores of resources, whose indexes cannot keep up with thousands of
    changing nodes. It asks a node for room only when its turn comes, and remembers those that had too little.
    """

    def __init__(self, state: ClusterState) -> None:
        self._state = state
        self._levels: list[NodeSet] = [0] * (MAX_SCORE + 1)  # The emptiest first.
        self._level_of: dict[int, int] = {}
        self._lacking: dict[str, dict[int, NodeSet]] = {}  # By resource and amount.
        self._short: NodeSet = 0  # All of those.
        self._nodes: NodeSet = 0  # Those that have a level.
        self._changes, self._openings = len(state.free.history), len(state.opened)
        self.catch_up()

    def fork(self, state: ClusterState) -> "Room":
        fork = copy(self)
        fork._state, fork._levels, fork._level_of = state, self._levels.copy(), self._level_of.copy()
        fork._lacking, fork._short = {}, 0
        return fork

    def invalidate(self) -> None:
        """`catch_up` follows the changes."""

    def scores(self, cycle: SchedulingCycle, passing: NodeSet) -> Levels[int]:
        return {MAX_SCORE - level: nodes for level, nodes in enumerate(self._levels) if nodes}

    def emptiest(self, among: NodeSet) -> NodeSet:
        for level in filter(None, self._levels):
            if found := level & among:
                return found
        return 0

    def take(self, position: int, requests: Amounts) -> bool:
        """False if the node has too little."""
        free = self._state.free[position]
        for name, amount in requests.items():
            if free.get(name, 0) < amount:
                by_amount = self._lacking.setdefault(name, {})
                by_amount[amount] = by_amount.get(amount, 0) | 1 << position
                self._short |= 1 << position
                return False
        self._state.free.take(position, requests)
        self._changes += 1
        self._rank(position)
        return True

    def known_short(self, requests: Amounts) -> NodeSet:
        checkpoint()
        lacking = ((self._lacking.get(name, {}), amount) for name, amount in requests.items())
        return union([nodes for known, amount in lacking for less, nodes in known.items() if less <= amount])

    def catch_up(self) -> None:
        """With what others have done to the state."""
        state = self._state
        changed: Iterable[int] = set(state.free.history[self._changes :])
        if added := state.nodes.all & ~self._nodes:
            changed = {*changed, *members(added)}
            self._nodes |= added
        for position in changed:
            self._rank(position)
        if len(state.opened) > self._openings and self._short & set_of(set(state.opened[self._openings :])):
            self._lacking, self._short = {}, 0
        self._changes, self._openings = len(state.free.history), len(state.opened)

    def _rank(self, position: int) -> None:
        """LeastAllocated and BalancedAllocation add up to a constant plus the smaller of the two free shares."""
        free, size = self._state.free[position], self._state.nodes[position].allocatable
        share = min(free.get("cpu", 0) / (size.get("cpu") or 1), free.get("memory", 0) / (size.get("memory") or 1), 1)
        level = MAX_SCORE - int(share * MAX_SCORE) if share > 0 else MAX_SCORE
        if level != (old := self._level_of.get(position)):
            node, self._level_of[position] = 1 << position, level
            self._levels[level] |= node
            if old is not None:
                self._levels[old] ^= node


def hardness(state: ClusterState, pod_set: PodSet, reach: NodeSet = -1) -> tuple[object, ...]:
    """Sorted by this, the pods that could go anywhere come first, and spoil most room for the others."""
    choice = (state.nodes.for_daemon_set(pod_set.spec) & reach).bit_count()
    requests = pod_set.requests
    return -choice, gpus(requests), requests.get("cpu", 0), requests.get("memory", 0)
