"""The PodDisruptionBudgets that cover a pod, and how many disruptions each still allows."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from copy import copy

from scheduling.kinds.common.podspec import Labels
from scheduling.kinds.pod import Pod
from scheduling.kinds.pod_disruption_budget import DISRUPTION_BUDGETS, DisruptionBudget
from scheduling.rules.selectors import flattened, matches
from scheduling.simulator.state.cluster import ClusterState


class Budgets:
    """An extension of `ClusterState`."""

    def __init__(self, state: ClusterState) -> None:
        self._by_namespace: defaultdict[str, list[DisruptionBudget]] = defaultdict(list)
        for each in (state.snapshot.of(DISRUPTION_BUDGETS) or {}).values():
            self._by_namespace[each.namespace].append(each)
        self._covering: dict[tuple[str, int], tuple[Labels, list[DisruptionBudget]]] = {}
        self._disrupted: Counter[tuple[str, str]] = Counter()

    def __bool__(self) -> bool:
        return bool(self._by_namespace)

    def fork(self, state: ClusterState) -> "Budgets":
        fork = copy(self)
        fork._disrupted = self._disrupted.copy()
        return fork

    def invalidate(self) -> None:
        pass

    def covering(self, pod: Pod) -> list[DisruptionBudget]:
        """As the eviction API finds them: an empty selector covers the whole namespace."""
        key = (pod.namespace, id(pod.labels))
        if key not in self._covering:
            budgets = self._by_namespace.get(pod.namespace, ())
            self._covering[key] = (
                pod.labels,
                [each for each in budgets if matches(flattened(each.selector), pod.labels)],
            )
        return self._covering[key][1]

    def allowed(self, budget: DisruptionBudget) -> int:
        return max(0, budget.disruptions_allowed - self._disrupted[budget.namespace, budget.name])

    def disrupt(self, pods: Iterable[Pod]) -> None:
        """Count pods that were evicted. We do not wait for others to take their place."""
        for pod in pods:
            if pod.deletion_deadline is None:
                self._disrupted.update((each.namespace, each.name) for each in self.covering(pod))
