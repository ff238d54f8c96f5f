"""What a namespace has left of its ResourceQuotas, as their controller counts it."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from msgspec import Struct

from scheduling.kinds.common.quantities import LARGEST, is_gpu
from scheduling.kinds.resource_quota import ResourceQuota

_BY_HEADLINE = {
    **dict.fromkeys(("cpu", "requests.cpu"), "cpu"),
    **dict.fromkeys(("memory", "requests.memory"), "memory"),
    **dict.fromkeys(("pods", "count/pods"), "pods"),
}


class QuotaLimit(Struct, frozen=True, kw_only=True):
    """One resource of one ResourceQuota. cpu is in millicores, and all else in its base unit."""

    quota: str
    resource: str  # As the quota names it, such as "requests.cpu".
    scoped: bool = False  # It counts only some pods.
    hard: int
    used: int | None  # None until the quota's controller has counted.
    left: int | None

    @property
    def percent(self) -> float | None:
        """None for a limit of 0, which forbids something and does not fill up."""
        return 100 * self.used / self.hard if self.hard and self.used is not None else None

    @property
    def unit(self) -> str:
        """The name under which its amounts are formatted."""
        return _unit(self.resource)


def by_namespace(quotas: Mapping[str, ResourceQuota]) -> dict[str, list[ResourceQuota]]:
    grouped = defaultdict(list)
    for quota in quotas.values():
        grouped[quota.namespace].append(quota)
    return grouped


def limits_of(quotas: Iterable[ResourceQuota]) -> list[QuotaLimit]:
    """The fullest first."""
    limits = [_limit(quota, resource) for quota in quotas for resource in quota.hard]
    return sorted(limits, key=lambda each: (each.percent is None, -(each.percent or 0), each.quota, each.resource))


def tightest(limits: Iterable[QuotaLimit], headline: str) -> QuotaLimit | None:
    """Of the limits on all pods' requests for "cpu", "memory" or "gpus", or on "pods", the one with least left."""
    alike = [each for each in limits if not each.scoped and _headline(each.resource) == headline]
    if headline == "gpus" and len({each.resource for each in alike}) > 1:  # Several vendors' have no one figure.
        return None
    return min(alike, key=lambda each: each.left or 0, default=None)


def _headline(resource: str) -> str:
    return "gpus" if resource.startswith("requests.") and is_gpu(resource) else _BY_HEADLINE.get(resource, "")


def _unit(resource: str) -> str:
    return resource.removeprefix("requests.").removeprefix("limits.")


def _limit(quota: ResourceQuota, resource: str) -> QuotaLimit:
    step, exact_hard, exact_used = 10**6 if _unit(resource) == "cpu" else 10**9, quota.hard, quota.used.get(resource)
    hard = min(exact_hard[resource] // step, LARGEST)
    used = None if exact_used is None else min(-(-exact_used // step), LARGEST)
    left = None if used is None else max(0, hard - used)
    return QuotaLimit(quota=quota.name, resource=resource, scoped=bool(quota.scopes), hard=hard, used=used, left=left)
