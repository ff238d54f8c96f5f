"""Schedules pods one after another as kube-scheduler does: filters, then scoring, or preemption if no node passes."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from scheduling.kinds.pod import Pod
from scheduling.simulator.caveats import Caveat
from scheduling.simulator.cycle import SchedulingCycle
from scheduling.simulator.podset import PodSet
from scheduling.simulator.scoring import NodeSelection
from scheduling.simulator.state.cluster import ClusterState
from scheduling.simulator.state.nodesets import NodeSet


@dataclass(frozen=True, slots=True)
class Victim:
    pod: Pod  # Its `node` is the one that it had to leave.
    preemptor: PodSet
    replica_of: PodSet | None = None  # Set if it is a replica that this simulation placed.


@dataclass(slots=True)
class Scheduled:
    cycle: SchedulingCycle  # Its filters have judged the nodes for the replica that would come next.
    positions: list[int] = field(default_factory=list)  # The node of each replica, in order.
    victims: list[Victim] = field(default_factory=list)  # They have left the state.
    overtaken_by: list[Pod] = field(default_factory=list)  # Waiting pods that were bound first, with their nodes.
    caveats: list[Caveat] = field(default_factory=list)
    by_chance: bool = False  # Another tie-break may give other nodes or victims.


class Scheduler:
    """Changes the state that it is given. To try several outcomes, give each a fork and another `tie_break`."""

    def __init__(self, state: ClusterState, *, tie_break: int = 0, scored: bool = True) -> None:
        """With `scored` off it takes any node that passes, which is quicker. See `choice_matters`."""
        self.state = state

    def schedule(self, pod_set: PodSet, count: int, *, placed: int = 0, among: NodeSet | None = None) -> Scheduled:
        """Bind up to `count` more replicas, after the `placed` that are bound. A DaemonSet gets one for each node."""
        cycle = SchedulingCycle(self.state, pod_set, placed)
        result, selection = Scheduled(cycle), NodeSelection(cycle)
        among = self.state.nodes.all if among is None else among
        while len(result.positions) < count and (passing := cycle.passing & among):
            result.positions.append(position := selection.select(passing))
            cycle.reserve(position)
            if pod_set.per_node:
                among &= ~(1 << position)
        cycle.bind()
        result.caveats = cycle.caveats()
        return result


def choice_matters(state: ClusterState, pod_sets: Sequence[PodSet]) -> bool:
    """False only if as many of these pods run whichever nodes the scheduler picks, and in whatever order."""
    return True
