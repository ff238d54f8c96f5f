"""The default scores of kube-scheduler 1.34, under the names of its plugins. ImageLocality is left out."""

from scheduling.simulator.cycle import SchedulingCycle
from scheduling.simulator.scoring.base import Levels, Scorer, added
from scheduling.simulator.scoring.inter_pod_affinity import InterPodAffinity
from scheduling.simulator.scoring.node_preferences import NodeAffinity, TaintToleration
from scheduling.simulator.scoring.node_resources import NodeResources as NodeResources
from scheduling.simulator.scoring.pod_topology_spread import PodTopologySpread
from scheduling.simulator.state.nodesets import NodeSet

SCORERS: tuple[type[Scorer], ...] = (TaintToleration, NodeAffinity, PodTopologySpread, InterPodAffinity)


class Scoring:
    """For the replicas of one cycle, until pods are evicted. Start it when all that were placed are bound."""

    def __init__(self, cycle: SchedulingCycle, resources: NodeResources) -> None:
        self._cycle = cycle
        self._resources = resources
        self._scorers = [each for kind in SCORERS if (each := kind(cycle)).pre_score()]

    def best(self, passing: NodeSet) -> NodeSet:
        """The nodes with the highest score. The scheduler picks among them by chance."""
        others: Levels[int] = {0: passing}
        for each in self._scorers:
            others = added(others, {score * each.weight: nodes for score, nodes in each.score(passing).items()})
        by_resources = sorted(self._resources.scores(self._cycle, passing).items(), reverse=True)
        highest, best = -1, 0
        for score, nodes in sorted(others.items(), reverse=True):
            for more, those in by_resources:
                if score + more < highest:
                    break
                if both := nodes & those:
                    highest, best = score + more, both | best if score + more == highest else both
                    break
        return best

    def reserve(self, position: int) -> None:
        for each in self._scorers:
            each.reserve(position)
