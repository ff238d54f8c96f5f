"""Refuses nodes that do not match the pod's `nodeSelector` and required node affinity."""

from scheduling.kinds.common.podspec import NodeSelectorTerm, Requirement
from scheduling.rules.selectors import equalities, format_selector, required_node_affinity, satisfies
from scheduling.simulator.filters.base import Filter
from scheduling.simulator.results import Cause
from scheduling.simulator.state.nodesets import NodeSet, has


class NodeAffinity(Filter):
    cause = Cause.SELECTOR
    node_local = True
    selects_nodes = True

    def pre_filter(self) -> bool:
        spec, nodes = self.pod_set.spec, self.state.nodes
        self._labels = equalities(spec.node_selector or {})
        self._affinity = required_node_affinity(spec)
        self._terms = self._affinity.node_selector_terms if self._affinity else ()
        self._unselected = nodes.all & ~nodes.selected_by(spec)
        return bool(self._unselected)

    def filter(self) -> NodeSet:
        return self._unselected

    def obstacles(self, position: int) -> list[str]:
        unmet = self._unmet(NodeSelectorTerm(self._labels), position)
        if self._affinity and not has(self.state.nodes.selected(self._terms), position):
            closest = min(filter(None, (self._unmet(term, position) for term in self._terms)), key=len, default=None)
            unmet += closest or ["cannot match a node affinity that is empty"]
        return unmet

    def describe(self, among: NodeSet) -> str:
        either = " or ".join(filter(None, (format_selector(_parts(term)) for term in self._terms[:3] if _parts(term))))
        wanted = "; ".join(filter(None, (format_selector(self._labels) if self._labels else "", either)))
        return f"fails its node selector or affinity ({wanted or 'which is empty'})"

    def _unmet(self, term: NodeSelectorTerm, position: int) -> list[str]:
        node = self.state.nodes[position]
        found = [(part, node.labels.get(part.key)) for part in term.match_expressions]
        found += [(part, node.name) for part in term.match_fields]
        return [
            f"does not match {format_selector((part,))} ({'no such label' if value is None else f'it has {value}'})"
            for part, value in found
            if not satisfies(part, value)
        ]


def _parts(term: NodeSelectorTerm) -> tuple[Requirement, ...]:
    return term.match_expressions + term.match_fields
