"""Chooses a flavor for each pod set and resource group, as Kueue does, or says why there is none."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from scheduling.integrations.kueue.cluster_queue import ClusterQueue, FlavorResource, ResourceGroup
from scheduling.integrations.kueue.demand import Demand, Placement, unpack_placement
from scheduling.integrations.kueue.quota_tree import QuotaTree
from scheduling.integrations.kueue.resource_flavor import Flavor
from scheduling.kinds.common.quantities import Amounts, format_quantity
from scheduling.rules.selectors import satisfies, tolerated
from scheduling.rules.text import join_and
from scheduling.simulator.state.nodes import blocks


class Shortfall(NamedTuple):
    flavor: str
    resource: str
    needed: int
    available: int


@dataclass(slots=True)
class Assignment:
    flavors: list[tuple[str, ...]] = field(default_factory=list)  # Of each pod set.
    usage: dict[FlavorResource, int] = field(default_factory=dict)
    has_choice: bool = False  # More than one flavor of a group suits it.
    passed_over: bool = False  # It did not get the first that suits it.
    borrows: bool = False
    mismatch: str = ""  # Why no quota could help, as a sentence.
    shortfalls: Sequence[Shortfall] = ()  # One for each flavor that suits it.

    @property
    def fits(self) -> bool:
        return not (self.mismatch or self.shortfalls)

    def lacking(self, wording: str) -> str:
        """`wording` has a `{}` for what there is."""
        parts = [
            f"{format_quantity(each.resource, each.needed)} {each.resource} of the flavor {each.flavor}, "
            f"where {wording.format(format_quantity(each.resource, each.available))}"
            for each in self.shortfalls[:4]
        ]
        return ", or ".join(parts)


class FlavorAssigner:
    """For one ClusterQueue, all of whose flavors exist."""

    def __init__(self, queue: ClusterQueue, flavors: Mapping[str, Flavor]) -> None:
        self.queue = queue
        self._flavors = flavors
        self.covered = {resource for group in queue.groups for resource in group.resources}
        self._all_have_topology = all(flavors[name].topology_name for group in queue.groups for name in group.flavors)
        self._suited: dict[tuple[bytes, ResourceGroup], tuple[list[str], str]] = {}

    def assign(self, demands: Sequence[Demand], tree: QuotaTree) -> Assignment:
        """The tree is not charged."""
        result = Assignment()
        for demand in demands:
            if uncovered := [name for name, amount in demand.totals.items() if amount and name not in self.covered]:
                result.mismatch = f"The ClusterQueue {self.queue.name} has no quota for {join_and(uncovered, 3)}."
                return result
            chosen = []
            for group, asked in self._by_group(demand):
                if not (flavor := self._choose(demand, group, asked, tree, result)):
                    return result
                chosen.append(flavor)
                for resource, amount in asked.items():
                    result.usage[flavor, resource] = result.usage.get((flavor, resource), 0) + amount
            result.flavors.append(tuple(chosen))
        return result

    def most_pods(self, one: Demand, tree: QuotaTree, wanted: int, among: Sequence[str] | None = None) -> int:
        """How many pods like this one it admits, where each gets its flavors by itself."""
        counts = [wanted]
        for group, asked in self._by_group(one):
            flavors = [each for each in self._suiting(one, group)[0] if among is None or each in among]
            room = (
                [tree.available(self.queue.name, (flavor, name)) // amount for name, amount in asked.items() if amount]
                for flavor in flavors
            )
            counts.append(sum(min(each, default=wanted) for each in room))
        return min(counts)

    def claims(self, demands: Sequence[Demand]) -> Iterator[dict[FlavorResource, int]]:
        """What it would use of every flavor that suits it."""
        for demand in demands:
            for group, asked in self._by_group(demand):
                for flavor in self._suiting(demand, group)[0]:
                    yield {(flavor, resource): amount for resource, amount in asked.items()}

    def _by_group(self, demand: Demand) -> Iterator[tuple[ResourceGroup, Amounts]]:
        totals = demand.totals | {"pods": demand.count}
        for group in self.queue.groups:
            if asked := {name: totals[name] for name in group.resources if name in totals}:
                yield group, asked

    def _choose(self, demand: Demand, group: ResourceGroup, asked: Amounts, tree: QuotaTree, result: Assignment) -> str:
        suiting, result.mismatch = self._suiting(demand, group)
        result.has_choice |= len(suiting) > 1
        queue, shortfalls, levels = self.queue.name, [], {}
        for flavor in suiting:
            level = 0
            for resource, amount in asked.items():
                key = flavor, resource
                needed = amount + result.usage.get(key, 0)
                if needed > (available := tree.available(queue, key)):
                    shortfalls.append(Shortfall(flavor, resource, needed, available))
                    break
                level = max(level, tree.borrowing_level(queue, key, needed))
            else:
                levels[flavor] = level
                if not (level and self.queue.avoids_borrowing):
                    break
        if not levels:
            result.shortfalls = shortfalls
            return ""
        chosen = min(levels, key=levels.__getitem__)
        result.passed_over |= chosen != suiting[0]
        result.borrows |= levels[chosen] > 0
        return chosen

    def _suiting(self, demand: Demand, group: ResourceGroup) -> tuple[list[str], str]:
        """The flavors that suit it, in order, or else a sentence that says why none does."""
        key = demand.placement, group
        if key not in self._suited:
            placement = unpack_placement(demand.placement)
            objections = {name: self._objection(self._flavors[name], placement) for name in group.flavors}
            suiting = [name for name, objection in objections.items() if not objection]
            why = join_and([f"{name} {objection}" for name, objection in objections.items()], 4)
            mismatch = f"No flavor of the ClusterQueue {self.queue.name} suits it: {why}."
            self._suited[key] = suiting, "" if suiting else mismatch
        return self._suited[key]

    def _objection(self, flavor: Flavor, placement: Placement) -> str:
        if placement.topology and not flavor.topology_name:
            return "has no topology"
        if flavor.topology_name and not (placement.topology or self._all_have_topology):
            return "is only for pods that ask for a topology"
        for taint in filter(blocks, flavor.node_taints):
            if not tolerated(taint, placement.tolerations + flavor.tolerations):
                return f"has the taint {taint}"
        # Rules about labels that the flavor does not set are left to the scheduler.
        labels = flavor.node_labels
        for key, value in placement.node_selector.items():
            if labels.get(key, value) != value:
                return f"is for nodes with {key}={labels[key]}"
        meets = (
            all(satisfies(each, labels[each.key]) for each in term.match_expressions if each.key in labels)
            for term in placement.terms
        )
        return "does not meet its node affinity" if placement.terms and not any(meets) else ""
