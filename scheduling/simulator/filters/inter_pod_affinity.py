"""Refuses nodes that break required affinity or anti-affinity: the pod's own, or that of a running pod."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from scheduling.kinds.common.podspec import PodAffinityTerm, PodSpec, Requirement
from scheduling.kinds.namespace import NAMESPACES
from scheduling.rules.selectors import Selector, flattened, format_selector, label_keys, matches
from scheduling.simulator.caveats import Caveat
from scheduling.simulator.constraints import affinity_terms, anti_affinity_terms
from scheduling.simulator.filters.base import Filter, PodSignature, labels_signature
from scheduling.simulator.results import Cause
from scheduling.simulator.state.cluster import ClusterState
from scheduling.simulator.state.nodesets import NodeSet, has, union


@dataclass(slots=True)
class _Domains:
    """The nodes that share a topology domain with certain pods."""

    key: str
    nodes: NodeSet
    pods: str  # Which pods, in words.
    grows: bool = False  # The pod set's own replicas are such pods.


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
        everywhere = self.state.nodes.all
        unmet = union([everywhere & ~self._allowed_by(each) for each in self._required])
        return unmet | union([each.nodes for each in self._forbidden])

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
                each.nodes |= self.state.nodes.sharing_domain(each.key, [position])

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

    def _allowed_by(self, domains: _Domains) -> NodeSet:
        return self.state.nodes.labelled(domains.key) if self._first_of_group and not domains.nodes else domains.nodes

    def _domains(self, terms: Sequence[PodAffinityTerm]) -> list[_Domains]:
        """For each term, the domains of the pods that match all of the terms."""
        if not terms:
            return []
        own, running = self.pod_set.namespace, self.state.pods
        selector = _joined(flattened(term.label_selector) for term in terms)
        namespaces = {
            name for name in running.namespaces | {own} if all(self._looks_in(term, own, name) for term in terms)
        }
        positions = {position for name in namespaces for position in running.matching(name, selector)}
        grows = own in namespaces and matches(selector, self.pod_set.labels)
        pods = f"pod with {format_selector(selector)}"
        return [
            _Domains(term.topology_key, self.state.nodes.sharing_domain(term.topology_key, positions), pods, grows)
            for term in terms
        ]

    def _repelling(self) -> list[_Domains]:
        namespace = self.pod_set.namespace
        positions: dict[tuple[str, str], list[int]] = {}
        for each, carriers in self.state.pods.repelling(namespace, self.pod_set.labels):
            if self._looks_in(each.term, each.namespace, namespace):
                positions.setdefault((each.term.topology_key, format_selector(each.selector)), []).extend(carriers)
        return [
            _Domains(key, self.state.nodes.sharing_domain(key, found), f"pod whose anti-affinity keeps away {selector}")
            for (key, selector), found in sorted(positions.items())
        ]

    def _looks_in(self, term: PodAffinityTerm, home: str, namespace: str) -> bool:
        if term.namespace_selector is None:
            return namespace in (term.namespaces or (home,))
        selector = flattened(term.namespace_selector)
        self._namespaces_unread |= bool(selector) and self.state.snapshot.of(NAMESPACES) is None
        return namespace in term.namespaces or matches(selector, self.state.namespace_labels(namespace))


def _joined(selectors: Iterable[Selector]) -> Selector:
    parts: list[Requirement] = []
    for selector in selectors:
        if selector is None:
            return None
        parts.extend(selector)
    return tuple(dict.fromkeys(parts))
