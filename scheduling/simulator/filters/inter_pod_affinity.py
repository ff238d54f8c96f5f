"""Refuses nodes that break required affinity or anti-affinity: the pod's own, or that of a running pod."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial

from scheduling.kinds.common.podspec import PodAffinityTerm, PodSpec, Requirement
from scheduling.kinds.namespace import NAMESPACES
from scheduling.kinds.node import HOSTNAME
from scheduling.kinds.pod import Pod
from scheduling.rules.selectors import Selector, flattened, format_selector, label_keys, matches
from scheduling.simulator.caveats import Caveat
from scheduling.simulator.constraints import affinity_terms, anti_affinity_terms
from scheduling.simulator.filters.base import Excess, Filter, PodSignature, labels_signature
from scheduling.simulator.results import Cause
from scheduling.simulator.state.cluster import ClusterState
from scheduling.simulator.state.nodes import NodeIndex
from scheduling.simulator.state.nodesets import NodeSet, has, members, set_of, union
from scheduling.simulator.state.pods import CarriedTerm


class _Domains:
    """The nodes that share a topology domain with certain pods."""

    def __init__(
        self, index: NodeIndex, key: str, by_node: Counter[int], pods: str, weight: Callable[[Pod], int]
    ) -> None:
        self.key = key
        self.pods = pods  # Which pods, in words.
        self.weight = weight  # How often a pod is counted among them.
        self.grows = False  # The pod set's own replicas are such pods.
        self.nodes = index.sharing_domain(key, by_node)
        self._index = index
        self.by_node = by_node
        self._replicas: list[int] = []  # The nodes of those that `_by_domain` has yet to count.

    def add(self, position: int) -> None:
        self.nodes |= self._index.sharing_domain(self.key, [position])
        self._replicas.append(position)

    def counts(self) -> Counter[str]:
        """By domain."""
        if self._replicas:
            self._by_domain.update(self._index.by_domain(self.key, Counter(self._replicas)))
            self._replicas.clear()
        return self._by_domain

    def count(self, position: int) -> int:
        """In the domain of a node that has the label."""
        return self.counts()[self._index[position].labels[self.key]]

    @cached_property
    def hosts(self) -> NodeSet:
        """The nodes that had such a pod at the start."""
        return set_of(self.by_node)

    @cached_property
    def _by_domain(self) -> Counter[str]:
        return self._index.by_domain(self.key, self.by_node)


class InterPodAffinity(Filter):
    cause = Cause.AFFINITY

    def pre_filter(self) -> bool:
        spec = self.pod_set.spec
        self._namespaces_unread = False  # A term chooses namespaces by label, and we cannot read them.
        self._required = self._domains(affinity_terms(spec))
        self._forbidden = [each for term in anti_affinity_terms(spec) for each in self._domains([term])]
        self._forbidden += self._repelling()
        # The first pod of a group that has affinity only to itself may go anywhere.
        self._first_of_group = (
            bool(self._required) and self._required[0].grows and not any(each.nodes for each in self._required)
        )
        return bool(self._required or self._forbidden or self._namespaces_unread)

    def filter(self) -> NodeSet:
        return self._unmet() | union([each.nodes for each in self._forbidden])

    def obstacles(self, position: int) -> list[str]:
        labels = self.state.nodes[position].labels
        found = [
            f"has no {each.pods} in {each.key}={labels[each.key]}" if each.key in labels else f"has no label {each.key}"
            for each in self._required
            if not has(self._allowed_by(each), position)
        ]
        found += [
            f"already has a {each.pods} in {each.key}={labels[each.key]}"
            for each in self._forbidden
            if has(each.nodes, position)
        ]
        return list(dict.fromkeys(found))

    def describe(self, among: NodeSet) -> str:
        found = [
            f"shares its {each.key} with no {each.pods}" for each in self._required if among & ~self._allowed_by(each)
        ]
        found += [f"shares its {each.key} with a {each.pods}" for each in self._forbidden if among & each.nodes]
        return " or ".join(list(dict.fromkeys(found))[:2])

    def reserve(self, position: int) -> None:
        for each in (*self._required, *self._forbidden):
            if each.grows:
                each.add(position)

    def unresolvable(self) -> NodeSet:
        return self._unmet() | union([each.nodes & ~each.hosts for each in self._forbidden])

    def excess(self, position: int, pods: Sequence[Pod]) -> list[Excess] | None:
        for each in self._required:
            # The scheduler does not look for a way to keep the pods that this one must be near.
            gone = sum(map(each.weight, pods))
            if gone and gone == each.count(position) and not (each.grows and gone == each.counts().total()):
                return None
        blocking = (each for each in self._forbidden if has(each.nodes, position))
        return [Excess(each.count(position), [each.weight(pod) for pod in pods]) for each in blocking]

    def release(self, position: int, pods: Sequence[Pod]) -> None:
        if any(each.weight(pod) for each in (*self._required, *self._forbidden) for pod in pods):
            self.pre_filter()

    def contested(self, predecessor: Pod, leaving: NodeSet) -> int | None:
        if any(each.hosts & leaving for each in self._required):
            return None
        closed = 0
        for each in self._forbidden:
            if hosts := each.hosts & leaving:
                count = sum([each.by_node[position] for position in members(hosts)]) - each.weight(predecessor)
                if count and each.key != HOSTNAME:
                    return None
                closed += count
        return closed

    def caveats(self) -> Iterator[Caveat]:
        if self._namespaces_unread:
            sentence = "An affinity term chooses namespaces by label, and namespaces cannot be read."
            yield Caveat(sentence, voids_yes=True, voids_no=True)

    def notes(self, *, all_placed: bool) -> Iterator[str]:
        if self._first_of_group and not all_placed:
            title = self.pod_set.title
            yield f"The replicas of {title} stay together, so their number depends on where the first one lands."

    @classmethod
    def signature(cls, state: ClusterState, spec: PodSpec) -> PodSignature | None:
        own = label_keys(term.label_selector for term in (*affinity_terms(spec), *anti_affinity_terms(spec)))
        return labels_signature(own | state.pods.anti_affinity_keys)

    def _unmet(self) -> NodeSet:
        return union([self.state.nodes.all & ~self._allowed_by(each) for each in self._required])

    def _allowed_by(self, domains: _Domains) -> NodeSet:
        return self.state.nodes.labelled(domains.key) if self._first_of_group and not domains.nodes else domains.nodes

    def _domains(self, terms: Sequence[PodAffinityTerm]) -> list[_Domains]:
        """For each term, the domains of the pods that match all of the terms."""
        if not terms:
            return []
        own, running = self.pod_set.namespace, self.state.pods
        selector = _joined(flattened(term.label_selector) for term in terms)
        listed = terms[0].namespaces if terms[0].namespace_selector is None else running.namespaces
        namespaces = {name for name in {own, *listed} if all(self._looks_in(term, own, name) for term in terms)}
        by_node: Counter[int] = Counter()
        for name in namespaces:
            by_node.update(running.matching(name, selector))

        def weight(pod: Pod) -> bool:
            return pod.namespace in namespaces and matches(selector, pod.labels)

        pods = f"pod with {format_selector(selector)}"
        found = [_Domains(self.state.nodes, term.topology_key, by_node, pods, weight) for term in terms]
        for each in found:
            each.grows = own in namespaces and matches(selector, self.pod_set.labels)
        return found

    def _repelling(self) -> list[_Domains]:
        namespace = self.pod_set.namespace
        alike: dict[tuple[str, str], tuple[list[CarriedTerm], Counter[int]]] = {}
        for each, carriers in self.state.pods.repelling(namespace, self.pod_set.labels):
            if self._looks_in(each.term, each.namespace, namespace):
                terms, by_node = alike.setdefault(
                    (each.term.topology_key, format_selector(each.selector)), ([], Counter())
                )
                terms.append(each)
                by_node.update(carriers)
        return [
            _Domains(
                self.state.nodes,
                key,
                by_node,
                f"pod whose anti-affinity keeps away {selector}",
                partial(_carried, terms),
            )
            for (key, selector), (terms, by_node) in sorted(alike.items())
        ]

    def _looks_in(self, term: PodAffinityTerm, home: str, namespace: str) -> bool:
        if flattened(term.namespace_selector) and self.state.snapshot.of(NAMESPACES) is None:
            self._namespaces_unread = True
        return self.state.looks_in(term, home, namespace)


def _carried(terms: Sequence[CarriedTerm], pod: Pod) -> int:
    own = anti_affinity_terms(pod.spec)
    return sum(own.count(each.term) for each in terms if each.namespace == pod.namespace) if own else 0


def _joined(selectors: Iterable[Selector]) -> Selector:
    parts: list[Requirement] = []
    for selector in selectors:
        if selector is None:
            return None
        parts.extend(selector)
    return tuple(dict.fromkeys(parts))
