"""A cluster's nodes, looked up by name, label and taint."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from scheduling.kinds.common.podspec import NodeSelectorTerm, PodSpec, Requirement, SpreadConstraint
from scheduling.kinds.node import Node, Taint
from scheduling.rules.selectors import equalities, required_node_affinity, satisfies, tolerated
from scheduling.rules.text import first_few
from scheduling.simulator.state.nodesets import NodeSet, members, set_of, union


class NodeIndex:
    """It never changes, so forks share it."""

    def __init__(self, nodes: Sequence[Node], removed: frozenset[int] = frozenset()) -> None:
        self._nodes = nodes
        self._removed = removed
        self._present = {position: node for position, node in enumerate(nodes) if position not in removed}
        self._domains: dict[str, dict[str, NodeSet]] = {}
        self._meeting: dict[Requirement, NodeSet] = {}
        self.positions = {node.name: position for position, node in self._present.items()}
        self.all: NodeSet = (1 << len(nodes)) - 1 & ~set_of(removed)
        if len(self.positions) < len(self._present):
            raise ValueError("two nodes have one name")

    def __getitem__(self, position: int) -> Node:
        return self._nodes[position]

    def __len__(self) -> int:
        return len(self.positions)

    def plus(self, nodes: Iterable[Node]) -> "NodeIndex":
        return NodeIndex([*self._nodes, *nodes], self._removed)

    def without(self, positions: Iterable[int]) -> "NodeIndex":
        return NodeIndex(self._nodes, self._removed.union(positions))

    def replacing(self, nodes: Mapping[int, Node]) -> "NodeIndex":
        """With these in place of the nodes at their positions, which must have the same names and labels."""
        index = NodeIndex([nodes.get(position, node) for position, node in enumerate(self._nodes)], self._removed)
        index._domains, index._meeting = self._domains, self._meeting
        return index

    def names(self, nodes: NodeSet) -> tuple[str, ...]:
        return tuple(sorted(self._nodes[position].name for position in members(nodes)))

    def named(self, name: str) -> NodeSet:
        return 1 << self.positions[name] if name in self.positions else 0

    @cached_property
    def cordoned(self) -> NodeSet:
        return set_of(position for position, node in self._present.items() if node.cordoned)

    @cached_property
    def not_ready(self) -> NodeSet:
        return set_of(position for position, node in self._present.items() if not node.ready)

    @cached_property
    def taints(self) -> dict[Taint, NodeSet]:
        """The nodes for each taint that keeps pods off."""
        return {taint: nodes for taint, nodes in self._tainted.items() if blocks(taint)}

    @cached_property
    def soft_taints(self) -> dict[Taint, NodeSet]:
        return {taint: nodes for taint, nodes in self._tainted.items() if taint.effect == "PreferNoSchedule"}

    @cached_property
    def _tainted(self) -> dict[Taint, NodeSet]:
        found: dict[Taint, NodeSet] = {}
        for position, node in self._present.items():
            for taint in node.taints:
                found[taint] = found.get(taint, 0) | 1 << position
        return found

    def untolerated(self, spec: PodSpec) -> dict[Taint, NodeSet]:
        return {taint: nodes for taint, nodes in self.taints.items() if not tolerated(taint, spec.tolerations)}

    def selected_by(self, spec: PodSpec) -> NodeSet:
        """The nodes that match a pod's `nodeSelector` and required node affinity."""
        affinity = required_node_affinity(spec)
        nodes = self.meeting_all(equalities(spec.node_selector or {}))
        return nodes & self.selected(affinity.node_selector_terms) if affinity else nodes

    def for_daemon_set(self, spec: PodSpec) -> NodeSet:
        """The nodes that the DaemonSet controller makes a pod for. It does not ask if they are Ready or have room."""
        return self.selected_by(spec) & ~union(self.untolerated(spec).values())

    def counted_for(self, spec: PodSpec, constraint: SpreadConstraint, among: Iterable[SpreadConstraint]) -> NodeSet:
        """The nodes whose pods count for one of a pod's spread constraints. They need the labels of all of them."""
        nodes = self.meeting_all(Requirement(each.topology_key, "Exists") for each in among)
        if constraint.node_affinity_policy != "Ignore":
            nodes &= self.selected_by(spec)
        if constraint.node_taints_policy == "Honor":
            nodes &= ~union(self.untolerated(spec).values())
        return nodes

    def domains(self, key: str) -> dict[str, NodeSet]:
        """The nodes for each value of a label."""
        if key not in self._domains:
            found = self._domains[key] = {}
            for position, node in self._present.items():
                if (value := node.labels.get(key)) is not None:
                    found[value] = found.get(value, 0) | 1 << position
        return self._domains[key]

    def by_domain(self, key: str, by_node: Mapping[int, int]) -> Counter[str]:
        """Counts for nodes, added up for each value of a label."""
        counts: Counter[str] = Counter()
        for position, count in by_node.items():
            if (value := self._nodes[position].labels.get(key)) is not None:
                counts[value] += count
        return counts

    def sharing_domain(self, key: str, positions: Iterable[int]) -> NodeSet:
        """The nodes that share a value of this label with any of the given ones."""
        domains = self.domains(key)
        values = {self._nodes[position].labels.get(key) for position in positions}
        return union(domains[value] for value in values if value is not None)

    def labelled(self, key: str) -> NodeSet:
        return self.meeting(Requirement(key, "Exists"))

    def meeting(self, requirement: Requirement) -> NodeSet:
        if requirement not in self._meeting:
            self._meeting[requirement] = self._find(requirement)
        return self._meeting[requirement]

    def meeting_all(self, requirements: Iterable[Requirement]) -> NodeSet:
        nodes = self.all
        for requirement in requirements:
            nodes &= self.meeting(requirement)
        return nodes

    def selected(self, terms: Iterable[NodeSelectorTerm], *, by_name_too: bool = True) -> NodeSet:
        """The nodes that match any term. An empty term matches none."""
        nodes = 0
        for term in terms:
            if term.match_expressions or term.match_fields:
                matching = self.meeting_all(term.match_expressions)
                for field in term.match_fields if by_name_too else ():
                    named = union(map(self.named, field.values))
                    matching &= named if field.operator == "In" else ~named
                nodes |= matching
        return nodes

    def _find(self, requirement: Requirement) -> NodeSet:
        domains = self.domains(requirement.key)
        match requirement.operator:
            case "In":
                return union(domains.get(value, 0) for value in requirement.values)
            case "NotIn":
                return self.all & ~self.meeting(Requirement(requirement.key, "In", requirement.values))
            case "DoesNotExist":
                return self.all & ~self.labelled(requirement.key)
        return union(nodes for value, nodes in domains.items() if satisfies(requirement, value))


def blocks(taint: Taint) -> bool:
    return taint.effect in ("NoSchedule", "NoExecute")


def describe_untolerated(untolerated: dict[Taint, NodeSet], among: NodeSet) -> str:
    names = (str(taint) for taint, nodes in untolerated.items() if nodes & among)
    return f"has a taint that it does not tolerate ({first_few(names)})"
