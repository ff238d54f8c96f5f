"""ClusterQueue and Cohort, which hold the quota."""

from dataclasses import replace

from msgspec import field

from scheduling.integrations.kueue.api import kueue_kind
from scheduling.kinds.common.meta import Cached, Object, Status
from scheduling.kinds.common.podspec import LabelSelector, Present, Shape
from scheduling.kinds.common.quantities import Quantity, amounts

FlavorResource = tuple[str, str]


class _ResourceQuota(Shape, frozen=True):
    name: str
    nominal_quota: Quantity = 0
    borrowing_limit: Quantity | None = None
    lending_limit: Quantity | None = None


class _FlavorQuotas(Shape, frozen=True):
    name: str
    resources: tuple[_ResourceQuota, ...] = ()


class _ResourceGroup(Shape, frozen=True):
    covered_resources: tuple[str, ...] = ()
    flavors: tuple[_FlavorQuotas, ...] = ()


class _Fungibility(Shape, frozen=True):
    when_can_borrow: str = ""
    when_can_preempt: str = "TryNextFlavor"
    preference: str = ""


class Preemption(Shape, frozen=True):
    within_cluster_queue: str = "Never"
    reclaim_within_cohort: str = "Never"


class AdmissionCheck(Shape, frozen=True):
    name: str
    on_flavors: tuple[str, ...] = ()  # Empty for all.


class _ChecksStrategy(Shape, frozen=True):
    admission_checks: tuple[AdmissionCheck, ...] = ()


class _AdmissionScope(Shape, frozen=True):
    admission_mode: str = ""


class _Spec(Shape, frozen=True):
    resource_groups: tuple[_ResourceGroup, ...] = ()
    cohort_name: str = ""
    cohort: str = ""  # In v1beta1.
    queueing_strategy: str = ""
    namespace_selector: LabelSelector | None = None
    flavor_fungibility: _Fungibility = _Fungibility()
    preemption: Preemption = Preemption()
    admission_checks_strategy: _ChecksStrategy = _ChecksStrategy()
    admission_checks: tuple[str, ...] = ()  # In v1beta1.
    admission_scope: _AdmissionScope = _AdmissionScope()
    concurrent_admission_policy: Present | None = None
    stop_policy: str = "None"


class _ResourceUsage(Shape, frozen=True):
    name: str
    total: Quantity = 0


class _FlavorUsage(Shape, frozen=True):
    name: str
    resources: tuple[_ResourceUsage, ...] = ()


class _Status(Status, frozen=True):
    flavors_reservation: tuple[_FlavorUsage, ...] = ()


class ClusterQueueSchema(Object, frozen=True):
    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)


class _CohortSpec(Shape, frozen=True):
    resource_groups: tuple[_ResourceGroup, ...] = ()
    parent_name: str = ""
    parent: str = ""  # In v1alpha1.


class CohortSchema(Object, frozen=True):
    spec: _CohortSpec = field(default_factory=_CohortSpec)


class Limits(Cached, frozen=True):
    nominal: int = 0
    borrowing: int | None = None
    lending: int | None = None


class ResourceGroup(Cached, frozen=True):
    """A pod set gets all of these resources from one of the flavors."""

    resources: tuple[str, ...]
    flavors: tuple[str, ...]


class Cohort(Cached, frozen=True, kw_only=True):
    name: str
    parent: str = ""
    limits: dict[FlavorResource, Limits] = {}


class ClusterQueue(Cached, frozen=True, kw_only=True):
    name: str
    cohort: str
    groups: tuple[ResourceGroup, ...]
    limits: dict[FlavorResource, Limits]
    reserved: dict[FlavorResource, int]  # By Kueue's own count.
    namespace_selector: LabelSelector | None  # None selects no namespace.
    strict: bool  # StrictFIFO: nothing passes the first in line.
    usage_based: bool  # Its line is ordered by what each LocalQueue has used.
    avoids_borrowing: bool  # It takes a later flavor if it then borrows less.
    prefers_preempting: bool  # It may preempt though another flavor has quota.
    preemption: Preemption
    checks: tuple[AdmissionCheck, ...]
    concurrent: bool  # It tries several flavors at once.
    stopped: bool
    has_status: bool  # Kueue has seen it.
    inactive: str  # Kueue's message, if it admits nothing.


def _amount(resource: str, quantity: Quantity) -> int:
    return amounts({resource: quantity})[resource]


def _limits(groups: tuple[_ResourceGroup, ...]) -> dict[FlavorResource, Limits]:
    return {
        (flavor.name, each.name): Limits(
            _amount(each.name, each.nominal_quota),
            None if each.borrowing_limit is None else _amount(each.name, each.borrowing_limit),
            None if each.lending_limit is None else _amount(each.name, each.lending_limit),
        )
        for group in groups
        for flavor in group.flavors
        for each in flavor.resources
    }


def _decode(item: ClusterQueueSchema) -> ClusterQueue:
    spec, active, fungibility = item.spec, item.status.condition("Active"), item.spec.flavor_fungibility
    return ClusterQueue(
        name=item.metadata.name,
        cohort=spec.cohort_name or spec.cohort,
        groups=tuple(
            ResourceGroup(group.covered_resources, tuple(flavor.name for flavor in group.flavors))
            for group in spec.resource_groups
        ),
        limits=_limits(spec.resource_groups),
        reserved={
            (flavor.name, each.name): _amount(each.name, each.total)
            for flavor in item.status.flavors_reservation
            for each in flavor.resources
        },
        namespace_selector=spec.namespace_selector,
        strict=spec.queueing_strategy == "StrictFIFO",
        usage_based=spec.admission_scope.admission_mode == "UsageBasedAdmissionFairSharing",
        avoids_borrowing=fungibility.when_can_borrow == "TryNextFlavor",
        prefers_preempting=fungibility.when_can_preempt != "TryNextFlavor"
        or fungibility.preference == "PreemptionOverBorrowing",
        preemption=spec.preemption,
        checks=(*spec.admission_checks_strategy.admission_checks, *map(AdmissionCheck, spec.admission_checks)),
        concurrent=spec.concurrent_admission_policy is not None,
        stopped=spec.stop_policy != "None",
        has_status=bool(active.status),
        inactive=_inactive(item),
    )


def _inactive(item: ClusterQueueSchema) -> str:
    if item.metadata.deletion_timestamp:
        return "It is being deleted"
    active = item.status.condition("Active")
    return (active.message[:300] or "Kueue gives no cause") if active.status == "False" else ""


def _decode_cohort(item: CohortSchema) -> Cohort:
    spec = item.spec
    return Cohort(name=item.metadata.name, parent=spec.parent_name or spec.parent, limits=_limits(spec.resource_groups))


CLUSTER_QUEUES = kueue_kind("cluster_queues", "clusterqueues", ClusterQueueSchema, _decode)
COHORTS = replace(
    kueue_kind("cohorts", "cohorts", CohortSchema, _decode_cohort), versions=(*CLUSTER_QUEUES.versions, "v1alpha1")
)
