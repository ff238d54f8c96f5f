"""Schedules pods one after another as kube-scheduler does: filters, then scoring, or preemption if no node passes."""

from dataclasses import dataclass, field
from itertools import islice
from math import inf

from msgspec.structs import replace

from scheduling.kinds.pod import Pod
from scheduling.kinds.pod_disruption_budget import DISRUPTION_BUDGETS
from scheduling.simulator.caveats import Caveat, unread_caveats
from scheduling.simulator.cycle import SchedulingCycle
from scheduling.simulator.podset import PodSet, pod_set_of
from scheduling.simulator.preemption import PLACED_AT, Candidate, Preemption, TieBreak, may_preempt
from scheduling.simulator.scheduling_queue import SchedulingQueue, Siblings, is_active
from scheduling.simulator.scoring import NodeResources, Scoring
from scheduling.simulator.state.budgets import Budgets
from scheduling.simulator.state.cluster import ClusterState
from scheduling.simulator.state.nodesets import NodeSet, first, members, nth, set_of

_REFRESH_AFTER = 256  # Changed nodes. Each new cycle goes through them, until the indexes are rebuilt.


@dataclass(frozen=True, slots=True)
class Victim:
    pod: Pod  # Its `node` is the one that it had to leave. It may have been terminating already.
    preemptor: PodSet
    replica_of: PodSet | None = None  # Set if it is a replica that this simulation placed.


@dataclass(slots=True)
class Moves:
    victims: list[Victim] = field(default_factory=list)  # They have left the state. Those with a controller wait.
    overtaken_by: list[Pod] = field(default_factory=list)  # Waiting pods that were bound, with their nodes.


@dataclass(slots=True, kw_only=True)
class Scheduled(Moves):
    cycle: SchedulingCycle  # Its filters have judged the nodes for the replica that would come next.
    positions: list[int]  # The node of each replica, in order.
    caveats: list[Caveat]


class Scheduler:
    """Changes the state that it is given. To try several outcomes, give each a fork and another `tie_break`."""

    def __init__(self, state: ClusterState, *, tie_break: TieBreak | None = None, scored: bool = True) -> None:
        """With `scored` off it takes the nodes that pass in turn, which is quicker. See `choice.py`.

        `tie_break` is asked only where the real scheduler leaves it to chance. Without it, the first option is taken.
        """
        self.state = state
        self._tie_break = tie_break
        self._resources = NodeResources(state) if scored else None
        self._queue = SchedulingQueue(state)
        self._served: dict[tuple[str, str], NodeSet] = {}  # By workload, the nodes that had their turn.

    def schedule(self, pod_set: PodSet, count: int, *, placed: int = 0, among: NodeSet | None = None) -> Scheduled:
        """Bind up to `count` more replicas, after the `placed` that are bound. A DaemonSet gets one for each node.

        Waiting pods of the same or a higher priority have their turn first.
        """
        moves, priority = Moves(), pod_set.spec.priority
        positions: list[int] = []
        caveats: list[Caveat] = []
        if count:
            self._bind_waiting(priority + self._wins_race(priority), moves)
        while True:
            overtaken = len(moves.overtaken_by)
            cycle = self._start(pod_set, placed + len(positions), among)
            positions += self._run(cycle, count - len(positions), moves, gives_way=True)
            cycle.bind()
            caveats += cycle.caveats()
            if positions:  # A pod that waited to be near one of these has its turn now.
                self._bind_waiting(priority + 1, moves)
            if len(moves.overtaken_by) == overtaken:
                break
            among = cycle.among  # The waiting pods have changed the state under this cycle.
        self._requeue([each for each in moves.victims if each.preemptor is pod_set])
        if moves.victims:
            unread = unread_caveats(self.state.snapshot, DISRUPTION_BUDGETS)
            caveats += [Caveat(each.sentence) for each in unread]  # A budget never prevents a preemption.
        caveats = list(dict.fromkeys(caveats))
        return Scheduled(moves.victims, moves.overtaken_by, cycle=cycle, positions=positions, caveats=caveats)

    def schedule_waiting(self, priority: float = -inf) -> Moves:
        """Give the waiting pods of this priority or more their turn, and the successors of those that they evict."""
        self._bind_waiting(priority, moves := Moves())
        return moves

    def _start(self, pod_set: PodSet, placed: int, among: NodeSet | None) -> SchedulingCycle:
        if self.state.free.changed.bit_count() > _REFRESH_AFTER:
            self.state.refresh()
        cycle = SchedulingCycle(self.state, pod_set, placed)
        if among is not None:
            cycle.among &= among
        return cycle

    def _run(self, cycle: SchedulingCycle, count: int, moves: Moves, *, gives_way: bool = False) -> list[int]:
        """With `gives_way`, it ends early if a waiting pod is bound in room that its victims left."""
        pod_set, positions = cycle.pod_set, list[int]()
        scoring: Scoring | None = None
        preemption: Preemption | None = None
        if pod_set.per_node and all(each.node_local for each in cycle.filters):  # No pod has a bearing on another.
            cycle.review()
            positions += islice(members(cycle.passing & cycle.among), count)
            cycle.reserve(*positions)
            cycle.among &= ~set_of(positions)
        while len(positions) < count:
            if passing := cycle.passing & cycle.among:
                cycle.review()
                if self._resources and scoring is None and passing & passing - 1:
                    cycle.bind()
                    scoring = Scoring(cycle, self._resources)
                position, preempted = self._select(cycle, passing, scoring), False
            else:
                preemption = preemption or (Preemption(cycle, self._tie_break) if may_preempt(cycle) else None)
                if preemption is None or (chosen := preemption.choose()) is None:
                    break
                self._evict(cycle, chosen, moves)
                # Its nomination keeps the room from all but pods of a higher priority.
                if gives_way and self._bind_waiting(pod_set.spec.priority + 1, moves):
                    break
                position, preempted, scoring = chosen.position, True, None
                if not cycle.passing >> position & 1:  # Their room went back to a reservation.
                    continue
            positions.append(position)
            cycle.reserve(position)
            if scoring:
                scoring.reserve(position)
            if pod_set.per_node:
                cycle.among &= ~(1 << position)
            if preempted and gives_way and self.state.waiting:
                cycle.bind()
                if self._bind_waiting(pod_set.spec.priority, moves):
                    break
        return positions

    def _select(self, cycle: SchedulingCycle, passing: NodeSet, scoring: Scoring | None) -> int:
        for last_resort in (self.state.nodes.not_ready, *[each.avoided for each in cycle.filters]):
            if last_resort:
                passing = passing & ~last_resort or passing
        if scoring and not cycle.pod_set.per_node:
            best = scoring.best(passing)
            return nth(best, self._tie_break(best.bit_count())) if self._tie_break and best & best - 1 else first(best)
        key = (cycle.pod_set.namespace, cycle.pod_set.name)
        served = self._served.get(key, 0)
        if not passing & ~served:
            served &= ~passing
        position = first(passing & ~served)  # Lower positions were emptier at the start.
        self._served[key] = served | 1 << position
        return position

    def _evict(self, cycle: SchedulingCycle, chosen: Candidate, moves: Moves) -> None:
        cycle.review(preempting=True)
        cycle.evict(chosen.position, chosen.victims, chosen.replicas)
        self.state.extension(Budgets).disrupt(chosen.victims)
        replicas = [None] * (len(chosen.victims) - len(chosen.replicas)) + chosen.replicas
        moves.victims += [Victim(pod, cycle.pod_set, each) for pod, each in zip(chosen.victims, replicas, strict=True)]

    def _requeue(self, victims: list[Victim]) -> None:
        """Their controllers make others like them. A terminating pod has its successor already."""
        pods = (each.pod for each in victims if each.replica_of is None)
        if again := [pod for pod in pods if pod.owner and pod.owner.kind != "Node" and not pod.deletion_deadline]:
            self.state.enqueue(again)

    def _wins_race(self, priority: int) -> bool:
        """When room opens, it is chance whether a refused pod or a new one of the same priority is tried first."""
        if self._tie_break is None:
            return False
        equals = [group.pods[0] for group, _ in self._queue.due(priority) if group.pods[0].spec.priority == priority]
        return bool(equals) and not any(map(is_active, equals)) and bool(self._tie_break(2))

    def _bind_waiting(self, priority: float, moves: Moves) -> bool:
        """Those of this priority or more, until none moves. True if any was bound."""
        overtaken = len(moves.overtaken_by)
        while self.state.waiting:
            victims, due = len(moves.victims), self._queue.due(priority)
            if not (bound := [pod for group, nodes in due for pod in self._bind_siblings(group, nodes, moves)]):
                break
            self.state.dequeue(bound)
            moves.overtaken_by += bound
            self._requeue(moves.victims[victims:])
        return len(moves.overtaken_by) > overtaken

    def _bind_siblings(self, group: Siblings, nodes: NodeSet, moves: Moves) -> list[Pod]:
        bound = []
        for pod in group.pods:
            pod_set, positions = pod_set_of(pod), []
            if nominated := self.state.nodes.named(pod.nominated_node):
                self._finish_preemption(pod_set, first(nominated), moves)
            for among in filter(None, (nominated, nodes)):
                cycle = self._start(pod_set, 0, among)
                if (among == nodes or cycle.passing & among) and (positions := self._run(cycle, 1, moves)):
                    break
            if not positions:
                self._queue.refuse(group)
                break
            name = self.state.nodes[positions[0]].name
            bound.append(replace(pod, node=name, nominated_node="", refusal=None, scheduled_at=PLACED_AT))
            self.state.add_reserved(bound[-1])
        return bound

    def _finish_preemption(self, pod_set: PodSet, position: int, moves: Moves) -> None:
        """The victims of a nominated pod are terminating, and will be gone."""
        pods, priority = self.state.pods_on(position), pod_set.spec.priority
        leaving = [pod for pod in pods if pod.deletion_deadline and pod.spec.priority < priority]
        self.state.remove_pods(leaving)
        moves.victims += [Victim(pod, pod_set) for pod in leaving]
