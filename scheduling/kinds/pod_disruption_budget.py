"""PodDisruptionBudget."""

from sys import intern

from scheduling.kinds.common.kind import Kind
from scheduling.kinds.common.meta import Cached, Object, Status
from scheduling.kinds.common.podspec import LabelSelector, Shape


class BudgetSpec(Shape, frozen=True):
    selector: LabelSelector | None = None
    min_available: int | str | None = None
    max_unavailable: int | str | None = None
    unhealthy_pod_eviction_policy: str = ""


class BudgetStatus(Status, frozen=True):
    observed_generation: int = 0
    disruptions_allowed: int = 0
    current_healthy: int = 0
    desired_healthy: int = 0
    expected_pods: int = 0
    disrupted_pods: dict[str, str] | None = None


class BudgetSchema(Object, frozen=True):
    spec: BudgetSpec = BudgetSpec()
    status: BudgetStatus = BudgetStatus()


class DisruptionBudget(Cached, frozen=True, kw_only=True):
    namespace: str
    name: str
    uid: str = ""
    selector: LabelSelector | None = None
    min_available: int | str | None = None  # A number of pods, or a share such as "50%".
    max_unavailable: int | str | None = None
    always_evicts_unhealthy: bool = False  # Its `unhealthyPodEvictionPolicy` is AlwaysAllow.
    disruptions_allowed: int = 0
    current_healthy: int = 0
    desired_healthy: int = 0
    expected_pods: int = 0
    disrupted_pods: tuple[str, ...] = ()  # Their evictions are granted, and are counted in `disruptions_allowed`.
    status_is_current: bool = True  # Until the controller has seen the latest spec, the API server refuses evictions.
    sync_failed: bool = False  # The controller cannot find how many pods to expect, and so allows no disruption.


def _decode(item: BudgetSchema) -> DisruptionBudget:
    spec, status = item.spec, item.status
    return DisruptionBudget(
        namespace=intern(item.metadata.namespace),
        name=item.metadata.name,
        uid=item.metadata.uid,
        selector=spec.selector,
        min_available=spec.min_available,
        max_unavailable=spec.max_unavailable,
        always_evicts_unhealthy=spec.unhealthy_pod_eviction_policy == "AlwaysAllow",
        disruptions_allowed=status.disruptions_allowed,
        current_healthy=status.current_healthy,
        desired_healthy=status.desired_healthy,
        expected_pods=status.expected_pods,
        disrupted_pods=tuple(sorted(status.disrupted_pods or ())),
        status_is_current=status.observed_generation >= item.metadata.generation,
        sync_failed=status.condition("DisruptionAllowed").reason == "SyncFailed",
    )


DISRUPTION_BUDGETS = Kind(
    name="disruption_budgets",
    group="policy",
    plural="poddisruptionbudgets",
    schema=BudgetSchema,
    decode=_decode,
    discovered=False,
    purpose="Disruption budgets",
    slow_changing=True,
)
