"""PodDisruptionBudgets: which of them cover a pod, and what the disruption controller asks of each."""

from collections import defaultdict
from collections.abc import Iterable

from scheduling.kinds.common.podspec import Labels
from scheduling.kinds.pod_disruption_budget import DisruptionBudget
from scheduling.rules.selectors import flattened, matches


class BudgetIndex:
    """Each budget is filed under the one of its selector's labels that has the fewest so far."""

    def __init__(self, budgets: Iterable[DisruptionBudget]) -> None:
        self._filed: defaultdict[tuple[str, ...], list[DisruptionBudget]] = defaultdict(list)
        for each in budgets:
            if each.selector is not None:
                keys = [(each.namespace, *label) for label in (each.selector.match_labels or {}).items()]
                key = min(keys, key=lambda key: len(self._filed.get(key, ())), default=(each.namespace,))
                self._filed[key].append(each)

    def __bool__(self) -> bool:
        return bool(self._filed)

    def candidates(self, namespace: str, labels: Labels) -> list[DisruptionBudget]:
        keys = [(namespace,), *((namespace, *label) for label in labels.items())]
        return [each for key in keys for each in self._filed.get(key, ())]

    def covering(self, namespace: str, labels: Labels) -> list[DisruptionBudget]:
        """As the eviction API finds them: an empty selector covers the whole namespace."""
        return [each for each in self.candidates(namespace, labels) if matches(flattened(each.selector), labels)]


def scaled(value: int | str, replicas: int, *, round_up: bool) -> int:
    """A number of pods, or a share of them such as "25%"."""
    if isinstance(value, int):
        return value
    return (int(value.removesuffix("%")) * replicas + (99 if round_up else 0)) // 100


def desired_healthy(budget: DisruptionBudget, expected: int) -> int:
    """Both kinds of share are rounded up."""
    if budget.max_unavailable is not None:
        return max(0, expected - scaled(budget.max_unavailable, expected, round_up=True))
    return scaled(budget.min_available or 0, expected, round_up=True)


def never_allows(budget: DisruptionBudget, expected: int) -> str:
    """Why no Ready pod could be evicted even if all were Ready, or nothing. For a budget that covers a pod."""
    if budget.sync_failed:
        return (
            "Kubernetes cannot find how many pods to expect, so it allows no eviction. "
            "With a share or maxUnavailable, each pod's controller must have a scale."
        )
    if budget.max_unavailable is None and budget.min_available is None:
        return "It has neither minAvailable nor maxUnavailable, so it allows no eviction."
    if not expected:
        return "It expects no pods, since none of them has a controller that wants any, so it allows no eviction."
    if (desired := desired_healthy(budget, expected)) >= expected:
        needs = f"needs {desired:,} Ready of the {expected:,} that it expects"
        return f"With {format_budget(budget)} it {needs}, so it never allows an eviction."
    return ""


def format_budget(budget: DisruptionBudget) -> str:
    if budget.max_unavailable is not None:
        return f"maxUnavailable {budget.max_unavailable}"
    return f"minAvailable {budget.min_available}"


def overlap_sentence(others: str) -> str:
    return f"Its pods are also under {others}, and the eviction API refuses a pod that has more than one budget."
