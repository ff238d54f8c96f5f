"""Finds nodes for replacements: with the scheduler's scores, or where those would take too long, by free room alone."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from scheduling.kinds.common.quantities import Amounts, gpus
from scheduling.rules.checkpoints import checkpoint
from scheduling.simulator.caveats import Caveat
from scheduling.simulator.cycle import ENABLED_FILTERS, SchedulingCycle
from scheduling.simulator.podset import PodSet
from scheduling.simulator.preemption import may_preempt
from scheduling.simulator.rollout.chance import Chance
from scheduling.simulator.scheduler import Moves, Scheduler
from scheduling.simulator.state.cluster import ClusterState
from scheduling.simulator.state.nodesets import NodeSet, first, union

MAX_SCORED = 20_000  # Pods to place, times nodes.
_ALL_BUT_ROOM = tuple(each for each in ENABLED_FILTERS if not each.checks_room)
_LEVELS = 64  # Of emptiness.
_CYCLE_WORK = 8  # In units of about what it takes to score a node.


@dataclass(slots=True, kw_only=True)
class Placed(Moves):
    positions: list[int] = field(default_factory=list)
    caveats: list[Caveat] = field(default_factory=list)
    node_local: bool = True  # Pods that leave other nodes cannot help those that are left over.


class Placing:
    def __init__(self, state: ClusterState, chance: Chance, *, scored: bool) -> None:
        self.work = 0  # It bounds the time, for which a pure rule has no clock.
        self._state = state
        self._scored = scored
        self._scheduler = Scheduler(state, tie_break=chance.pick if scored else None, scored=scored)
        self._room = None if scored or state.sets_room_aside else _Room(state)

    def place_waiting(self) -> Moves:
        """The cluster's own pending pods."""
        return self._scheduler.schedule_waiting() if self._state.waiting else Moves()

    def place(self, pod_set: PodSet, count: int, first_replica: int = 0) -> Placed:
        self.work += _CYCLE_WORK + count + self._scored * len(self._state.nodes)
        placed = Placed()
        if self._room:
            cycle = SchedulingCycle(self._state, pod_set, first_replica, _ALL_BUT_ROOM)
            placed.node_local = all(each.node_local for each in cycle.filters)
            placed.positions, placed.caveats = self._room.fill(cycle, count, placed.node_local), cycle.caveats()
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


class _Room:
    """Gives each pod one of the emptiest nodes that pass, as LeastAllocated does.

    It stands in for NodeResourcesFit, whose indexes cannot keep up with thousands of changing nodes. It asks a node
    for room only when its turn comes, and remembers those that had too little.
    """

    def __init__(self, state: ClusterState) -> None:
        self._state = state
        self._levels: list[NodeSet] = [0] * (_LEVELS + 1)  # The emptiest first.
        self._level_of: dict[int, int] = {}
        self._lacking: dict[str, dict[int, NodeSet]] = {}  # By resource and amount.
        self._nodes: NodeSet = 0  # Those that have a level.
        self._changes, self._openings = len(state.free.history), len(state.opened)

    def fill(self, cycle: SchedulingCycle, count: int, node_local: bool) -> list[int]:
        state, positions = self._state, list[int]()
        requests = {name: amount for name, amount in cycle.pod_set.requests.items() if amount > 0}
        self._catch_up()
        cycle.review()
        passing, short = cycle.passing, 0
        while len(positions) < count and (choices := passing & ~short):
            for each in () if node_local else cycle.filters:
                choices = choices & ~each.avoided or choices
            for level in self._levels:
                if level and (emptiest := level & choices):
                    break
            position = emptiest.bit_length() - 1
            if lacking := self._lacks(position, requests):
                short = (short or self._known_short(requests)) | 1 << position
                by_amount, amount = self._lacking.setdefault(lacking, {}), requests[lacking]
                by_amount[amount] = by_amount.get(amount, 0) | 1 << position
                continue
            positions.append(position)
            state.free.take(position, requests)
            self._rank(position)
            if node_local:
                cycle.unbound[position] += 1
            else:
                cycle.reserve(position)
                passing = cycle.passing
                if len(positions) < count:
                    cycle.review()
        cycle.bind()
        self._changes = len(state.free.history)
        return positions

    def _lacks(self, position: int, requests: Amounts) -> str:
        free = self._state.free[position]
        for name, amount in requests.items():
            if free.get(name, 0) < amount:
                return name
        return ""

    def _known_short(self, requests: Amounts) -> NodeSet:
        checkpoint()
        lacking = ((self._lacking.get(name, {}), amount) for name, amount in requests.items())
        return union([nodes for known, amount in lacking for less, nodes in known.items() if less <= amount])

    def _catch_up(self) -> None:
        """With what others have done to the state."""
        state = self._state
        changed: Iterable[int] = set(state.free.history[self._changes :])
        if added := state.nodes.all & ~self._nodes:
            changed = state.nodes.positions.values() if added & added - 1 else {*changed, first(added)}
            self._nodes |= added
        for position in changed:
            self._rank(position)
        if len(state.opened) > self._openings:
            self._openings, self._lacking = len(state.opened), {}

    def _rank(self, position: int) -> None:
        free, size = self._state.free[position], self._state.nodes[position].allocatable
        share = free.get("cpu", 0) / (size.get("cpu") or 1) + free.get("memory", 0) / (size.get("memory") or 1)
        level = _LEVELS - int(min(2, share) * _LEVELS / 2) if share > 0 else _LEVELS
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
