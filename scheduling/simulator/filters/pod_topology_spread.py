"""Refuses nodes on which the pod would break a topology spread constraint."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from scheduling.kinds.common.podspec import PodSpec, SpreadConstraint
from scheduling.kinds.pod import Pod
from scheduling.rules.selectors import label_keys, matches
from scheduling.rules.text import join_and, pluralize
from scheduling.simulator.constraints import hard_constraints, spread_selector
from scheduling.simulator.filters.base import Excess, Filter, PodSignature, labels_signature
from scheduling.simulator.podset import PodSet
from scheduling.simulator.results import Cause
from scheduling.simulator.state.cluster import ClusterState
from scheduling.simulator.state.nodesets import NodeSet, has, set_of, union


class PodTopologySpread(Filter):
    cause = Cause.SPREAD
    counts_predecessor = True

    def pre_filter(self) -> bool:
        constraints = hard_constraints(self.pod_set.spec)
        self._skews = [
            _Skew(self.state, self.pod_set, each, self.state.nodes.counted_for(self.pod_set.spec, each, constraints))
            for each in constraints
        ]
        return bool(constraints)

    def filter(self) -> NodeSet:
        return union([each.blocked for each in self._skews])

    def obstacles(self, position: int) -> list[str]:
        return [each.obstacle(position) for each in self._skews if has(each.blocked, position)]

    def describe(self, among: NodeSet) -> str:
        return f"would break its spread over {join_and([each.key for each in self._skews if each.blocked & among])}"

    def reserve(self, position: int) -> None:
        for each in self._skews:
            each.add(position)

    def unresolvable(self) -> NodeSet:
        return union([each.blocked & ~each.hosts for each in self._skews])

    def excess(self, position: int, pods: Sequence[Pod]) -> list[Excess]:
        return [each.excess(position, pods) for each in self._skews if has(each.blocked, position)]

    def release(self, position: int, pods: Sequence[Pod]) -> None:
        if any(each.counts(pod) for each in self._skews for pod in pods):
            self.pre_filter()

    @classmethod
    def signature(cls, state: ClusterState, spec: PodSpec) -> PodSignature | None:
        constraints = hard_constraints(spec)
        keys = label_keys(each.label_selector for each in constraints)
        return labels_signature(keys.union(*(each.match_label_keys for each in constraints)))


class _Skew:
    """One constraint's count of matching pods in each domain."""

    def __init__(self, state: ClusterState, pod_set: PodSet, constraint: SpreadConstraint, eligible: NodeSet) -> None:
        self.key = constraint.topology_key
        self._nodes = state.nodes
        self._max_skew = constraint.max_skew
        self._eligible = eligible
        # A DaemonSet's pod has an affinity for its one node, so by default no other node is counted.
        self._alone = pod_set.per_node and constraint.node_affinity_policy != "Ignore"
        self._domains = state.nodes.domains(self.key)
        self._unlabelled = state.nodes.all & ~state.nodes.labelled(self.key)
        least = constraint.min_domains or 1
        in_use = (1 for nodes in self._domains.values() if nodes & eligible)
        self._too_few_domains = least > 1 and (self._alone or sum(in_use) < least)

        selector = spread_selector(constraint, pod_set.labels)
        if self._alone and not self._too_few_domains:  # The only domain is also the lowest: there is no skew.
            selector = None
        self._itself = int(matches(selector, pod_set.labels))
        self._counts_replicas = bool(selector and self._itself)

        self._counts: Counter[str] = Counter()
        # An empty selector matches the pod itself, yet the scheduler counts no others.
        self._namespace, self._selector = pod_set.namespace, selector or None
        self._matching = state.pods.matching(self._namespace, self._selector, terminating=False)
        for position, pods in self._matching.items():
            if has(eligible, position):
                self._counts[self._domain_of(position)] += pods
        self._levels: dict[int, NodeSet] = {}  # The nodes whose domain has so many.
        for value, count in self._counts.items():
            self._levels[count] = self._levels.get(count, 0) | self._members(value)
        self._levels[0] = state.nodes.labelled(self.key) & ~union(self._levels.values())
        self._update()

    def add(self, position: int) -> None:
        if not self._counts_replicas:
            return
        value = self._domain_of(position)
        count, domain = self._counts[value], self._members(value)
        self._counts[value] += 1
        self._levels[count + 1] = self._levels.get(count + 1, 0) | domain
        self._levels[count] &= ~domain
        if not self._levels[count]:
            del self._levels[count]
        self._update()

    @cached_property
    def hosts(self) -> NodeSet:
        """The nodes with pods that it counted at the start."""
        return set_of(self._matching) & self._eligible

    def counts(self, pod: Pod) -> bool:
        return pod.namespace == self._namespace and not pod.deletion_deadline and matches(self._selector, pod.labels)

    def excess(self, position: int, pods: Sequence[Pod]) -> Excess:
        return Excess(self._counts[self._domain_of(position)] - self._most, [self.counts(pod) for pod in pods])

    def obstacle(self, position: int) -> str:
        value = self._nodes[position].labels.get(self.key)
        if value is None:
            return f"has no label {self.key} to spread over"
        count = self._counts[self._domain_of(position)]
        skew = count + self._itself - self._lowest
        why = ", as there are fewer domains than minDomains" if self._too_few_domains else ""
        return (
            f"would make a skew of {skew} where {self._max_skew} is allowed "
            f"({self.key}={value} has {pluralize(count, 'matching pod')}, against {self._lowest}{why})"
        )

    def _domain_of(self, position: int) -> str:
        node = self._nodes[position]
        return node.name if self._alone else node.labels[self.key]

    def _members(self, domain: str) -> NodeSet:
        return self._nodes.named(domain) if self._alone else self._domains[domain]

    def _update(self) -> None:
        in_use = (count for count, nodes in self._levels.items() if nodes & self._eligible)
        self._lowest = 0 if self._too_few_domains else min(in_use, default=0)
        self._most = most = self._lowest + self._max_skew - self._itself
        self.blocked = self._unlabelled | union(nodes for count, nodes in self._levels.items() if count > most)
