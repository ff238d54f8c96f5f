"""The PodDisruptionBudgets that cover a pod, and how many disruptions each still allows."""

from collections import Counter
from collections.abc import Iterable
from copy import copy

from scheduling.kinds.common.podspec import Labels
from scheduling.kinds.pod import Pod
from scheduling.kinds.pod_disruption_budget import DISRUPTION_BUDGETS, DisruptionBudget
from scheduling.rules.budgets import BudgetIndex
from scheduling.simulator.state.cluster import ClusterState


class Budgets:
    """An extension of `ClusterState`."""

    def __init__(self, state: ClusterState) -> None:
        self._index = BudgetIndex((state.snapshot.of(DISRUPTION_BUDGETS) or {}).values())
        self._covering: dict[tuple[str, int], tuple[Labels, list[DisruptionBudget]]] = {}
        self._disrupted: Counter[tuple[str, str]] = Counter()

    def __bool__(self) -> bool:
        return bool(self._index)

    def fork(self, state: ClusterState) -> "Budgets":
        fork = copy(self)
        fork._disrupted = self._disrupted.copy()
        return fork

    def invalidate(self) -> None:
        pass

    def covering(self, pod: Pod) -> list[DisruptionBudget]:
        key = (pod.namespace, id(pod.labels))
        if key not in self._covering:
            self._covering[key] = pod.labels, self._index.covering(pod.namespace, pod.labels)
        return self._covering[key][1]

    def allowed(self, budget: DisruptionBudget) -> int:
        return max(0, budget.disruptions_allowed - self._disrupted[budget.namespace, budget.name])

    def disrupt(self, pods: Iterable[Pod]) -> None:
        """Count pods that were evicted. We do not wait for others to take their place."""
        for pod in pods:
            if pod.deletion_deadline is None:
                self._disrupted.update((each.namespace, each.name) for each in self.covering(pod))
