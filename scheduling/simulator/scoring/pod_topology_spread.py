"""Prefers the nodes that even out a pod's `ScheduleAnyway` constraints, or the scheduler's default ones."""

from collections import Counter
from math import floor, log

from scheduling.kinds.common.podspec import LabelSelector, Requirement, SpreadConstraint
from scheduling.kinds.node import HOSTNAME, ZONE
from scheduling.rules.selectors import matches
from scheduling.simulator.constraints import spread_selector
from scheduling.simulator.podset import PodSet
from scheduling.simulator.scoring.base import MAX_SCORE, Levels, Scorer, added, merged, normalized, raised
from scheduling.simulator.state.cluster import ClusterState
from scheduling.simulator.state.nodesets import NodeSet, has, union

_DEFAULT_SKEWS = {HOSTNAME: 3, ZONE: 5}
_SPREAD_BY_DEFAULT = ("ReplicaSet", "ReplicationController", "StatefulSet")
_TEMPLATE_HASHES = ("pod-template-hash", "rollouts-pod-template-hash")  # A ReplicaSet's selector has them too.
_NOT_SHARED = ("controller-revision-hash", "statefulset.kubernetes.io/pod-name", "apps.kubernetes.io/pod-index")


class PodTopologySpread(Scorer):
    weight = 2

    def pre_score(self) -> bool:
        state, spec = self.state, self.pod_set.spec
        own = [each for each in spec.topology_spread_constraints if each.when_unsatisfiable == "ScheduleAnyway"]
        constraints = own if spec.topology_spread_constraints else _default_constraints(self.pod_set)
        self._scored = state.nodes.meeting_all(Requirement(each.topology_key, "Exists") for each in own)
        self._counts = [
            _Counts(state, self.pod_set, each, state.nodes.counted_for(spec, each, own)) for each in constraints
        ]
        return bool(constraints)

    def score(self, passing: NodeSet) -> Levels[int]:
        scored = passing & self._scored
        crowding: Levels[float] = {0.0: scored}
        for each in self._counts:
            crowding = added(crowding, each.crowding(scored))
        rounded = merged([(floor(value + 0.5), nodes) for value, nodes in crowding.items()])
        scores = normalized(rounded, scored, _reversed)
        return scores if scored == passing else merged([*scores.items(), (0, passing & ~scored)])

    def reserve(self, position: int) -> None:
        for each in self._counts:
            each.add(position)


class _Counts:
    """One constraint's count of matching pods, for each node that has its label."""

    def __init__(self, state: ClusterState, pod_set: PodSet, constraint: SpreadConstraint, eligible: NodeSet) -> None:
        self._nodes, self._key, self._max_skew = state.nodes, constraint.topology_key, constraint.max_skew
        self._labelled = state.nodes.labelled(self._key)
        selector = spread_selector(constraint, pod_set.labels) or None
        self._counts_replicas = matches(selector, pod_set.labels)
        matching = state.pods.matching(pod_set.namespace, selector, terminating=False)
        by_node = Counter({position: pods for position, pods in matching.items() if has(eligible, position)})
        domains = state.nodes.domains(self._key)
        levels = merged((pods, domains[value]) for value, pods in state.nodes.by_domain(self._key, by_node).items())
        self._levels = merged([*levels.items(), (0, self._labelled & ~union(levels.values()))])

    def add(self, position: int) -> None:
        if self._counts_replicas:
            value = self._nodes[position].labels.get(self._key)
            self._levels = raised(self._levels, 0 if value is None else self._nodes.domains(self._key)[value], 1)

    def crowding(self, scored: NodeSet) -> Levels[float]:
        """For at least these nodes."""
        unlabelled = scored & ~self._labelled
        if self._key == HOSTNAME:
            size = scored.bit_count()
        else:  # The nodes without the label count as one more domain.
            size = sum([1 for nodes in self._nodes.domains(self._key).values() if nodes & scored]) + bool(unlabelled)
        weight = log(size + 2)
        counted = {pods * weight + (self._max_skew - 1): nodes for pods, nodes in self._levels.items()}
        return merged([*counted.items(), (0.0, unlabelled)]) if unlabelled else counted


def _default_constraints(pod_set: PodSet) -> list[SpreadConstraint]:
    """They select the pods of its controller. The scheduler adds the selectors of Services, which we do not read."""
    if pod_set.owner is None or pod_set.owner.kind not in _SPREAD_BY_DEFAULT:
        return []
    labels = pod_set.labels
    selector = pod_set.selector or LabelSelector({key: labels[key] for key in labels if key not in _NOT_SHARED})
    hashes = _TEMPLATE_HASHES if pod_set.kind in ("Deployment", "Rollout") else ()
    return [
        SpreadConstraint(skew, key, "ScheduleAnyway", selector, match_label_keys=hashes)
        for key, skew in _DEFAULT_SKEWS.items()
    ]


def _reversed(value: int, lowest: int, highest: int) -> int:
    return MAX_SCORE * (highest + lowest - value) // highest if highest else MAX_SCORE
