"""ResourceQuotas on claims and devices. They refuse a pod's claim, and the pod then waits for it."""

from collections import Counter
from collections.abc import Iterator, Mapping

from scheduling.integrations.dra.kinds.claim_spec import MAX_DEVICES, ClaimSpec
from scheduling.integrations.dra.kinds.device_class import DEVICE_CLASSES
from scheduling.kinds.resource_quota import RESOURCE_QUOTAS
from scheduling.simulator.admission.base import ByNamespace
from scheduling.simulator.admission.resources import ONE
from scheduling.simulator.caveats import minor_version
from scheduling.simulator.state.cluster import ClusterState

_AS_EXTENDED_RESOURCES_SINCE = 35


def _usage(state: ClusterState, spec: ClaimSpec) -> Counter[str]:
    """A request counts with the most that it could get."""
    by_class = Counter[str]()
    for alternatives in spec.requests:
        most = Counter[str]()
        for each in alternatives:
            most |= Counter({each.device_class: each.count or MAX_DEVICES})
        by_class += most
    usage = Counter({"count/resourceclaims.resource.k8s.io": 1})
    classes = state.snapshot.of(DEVICE_CLASSES) or {}
    for name, count in by_class.items():
        usage[f"{name}.deviceclass.resource.k8s.io/devices"] = count
        if name in classes and (minor_version(state.snapshot.version) or 0) >= _AS_EXTENDED_RESOURCES_SINCE:
            usage.update({f"requests.{resource}": count for resource in classes[name].extended_resources})
    return usage


def exceeded_quotas(
    state: ClusterState, namespace: str, new: list[ClaimSpec], charged: Mapping[tuple[str, ClaimSpec], int]
) -> Iterator[str]:
    """Each limit that these claims would pass, beside those that the simulation has made and deleted."""
    quotas = [each for each in state.extension(ByNamespace).of(RESOURCE_QUOTAS, namespace) if not each.scopes]
    if not quotas:
        return
    needed = sum((_usage(state, spec) for spec in new), Counter[str]())
    for quota in quotas:
        for resource in sorted(needed.keys() & quota.hard.keys()):
            since = sum(n * _usage(state, spec)[resource] for (where, spec), n in charged.items() if where == namespace)
            hard = quota.hard[resource]
            if quota.used.get(resource, hard) + (since + needed[resource]) * ONE > hard:
                yield f"the ResourceQuota {quota.name}, which limits {resource} to {hard // ONE:,}"
