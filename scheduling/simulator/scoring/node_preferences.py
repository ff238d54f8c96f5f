"""The scores that only a node's taints and labels decide."""

from scheduling.rules.selectors import tolerated
from scheduling.simulator.scoring.base import MAX_SCORE, Levels, Scorer, normalized, raised, share_of_highest
from scheduling.simulator.state.nodesets import NodeSet


class TaintToleration(Scorer):
    weight = 3

    def pre_score(self) -> bool:
        self._taints = {0: self.state.nodes.all}
        for taint, nodes in self.state.nodes.soft_taints.items():
            if not tolerated(taint, self.pod_set.spec.tolerations):
                self._taints = raised(self._taints, nodes, 1)
        return len(self._taints) > 1

    def score(self, passing: NodeSet) -> Levels[int]:
        return normalized(self._taints, passing, lambda *values: MAX_SCORE - share_of_highest(*values))


class NodeAffinity(Scorer):
    weight = 2

    def pre_score(self) -> bool:
        affinity, nodes = self.pod_set.spec.affinity, self.state.nodes
        self._weights = {0: nodes.all}
        for term in affinity.node_affinity.preferred if affinity and affinity.node_affinity else ():
            self._weights = raised(self._weights, nodes.selected([term.preference]), term.weight)
        return len(self._weights) > 1

    def score(self, passing: NodeSet) -> Levels[int]:
        return normalized(self._weights, passing, share_of_highest)
