"""Prefers the nodes that preferred affinity and anti-affinity point to: the pod's own, and that of running pods."""

from collections import Counter
from collections.abc import Mapping

from scheduling.kinds.common.podspec import PodAffinityTerm
from scheduling.rules.checkpoints import checkpoint
from scheduling.rules.selectors import flattened, matches
from scheduling.simulator.constraints import preferred_terms, scored_terms
from scheduling.simulator.scoring.base import MAX_SCORE, Levels, Scorer, added, merged, normalized, raised
from scheduling.simulator.state.nodesets import NodeSet, union


class InterPodAffinity(Scorer):
    weight = 2

    def pre_score(self) -> bool:
        state, home, spec = self.state, self.pod_set.namespace, self.pod_set.spec
        self._weights = {0: state.nodes.all}
        for term, weight in preferred_terms(spec):
            for namespace in state.pods.namespaces:
                if state.looks_in(term, home, namespace):
                    self._add(term.topology_key, state.pods.matching(namespace, flattened(term.label_selector)), weight)
        for each, weights in state.pods.preferring(home, self.pod_set.labels):
            if state.looks_in(each.term, each.namespace, home):
                self._add(each.term.topology_key, weights, 1)
        # Between two replicas, the terms of each count.
        self._per_replica: Counter[str] = Counter()
        for term, weight in (*preferred_terms(spec), *scored_terms(spec)):
            if self._matches_itself(term):
                self._per_replica[term.topology_key] += weight
        return len(self._weights) > 1 or bool(self._per_replica)

    def score(self, passing: NodeSet) -> Levels[int]:
        return normalized(self._weights, passing, _between)

    def reserve(self, position: int) -> None:
        for key, weight in self._per_replica.items():
            self._weights = raised(self._weights, self.state.nodes.sharing_domain(key, [position]), weight)

    def _add(self, key: str, by_node: Mapping[int, int], weight: int) -> None:
        checkpoint()
        nodes = self.state.nodes
        levels = merged(
            (count * weight, nodes.domains(key)[value]) for value, count in nodes.by_domain(key, by_node).items()
        )
        self._weights = added(self._weights, merged([*levels.items(), (0, nodes.all & ~union(levels.values()))]))

    def _matches_itself(self, term: PodAffinityTerm) -> bool:
        home = self.pod_set.namespace
        return self.state.looks_in(term, home, home) and matches(flattened(term.label_selector), self.pod_set.labels)


def _between(value: int, lowest: int, highest: int) -> int:
    return int(MAX_SCORE * ((value - lowest) / (highest - lowest))) if highest > lowest else 0
