"""ResourceQuota's demand that containers state what it limits. `quota_ledger` does the counting."""

from msgspec.structs import replace

from scheduling.kinds.common.podspec import Container
from scheduling.kinds.pod import PODS
from scheduling.kinds.resource_quota import RESOURCE_QUOTAS, ResourceQuota
from scheduling.rules.checkpoints import checkpoint
from scheduling.rules.text import first_few, join_and
from scheduling.simulator.admission.base import Admission, Fix
from scheduling.simulator.admission.quota_ledger import QuotaLedger
from scheduling.simulator.admission.quota_usage import covers, workload_usage
from scheduling.simulator.admission.resources import (
    all_containers,
    limits_of,
    requests_of,
    with_containers,
    with_resources,
)
from scheduling.simulator.results import Cause

_MANDATORY = ("cpu", "memory")


def validate(admission: Admission) -> None:
    admission.read(RESOURCE_QUOTAS)
    spec = admission.spec
    quotas = sorted(admission.in_namespace(RESOURCE_QUOTAS), key=lambda each: each.name)
    for quota in quotas:
        checkpoint()
        if covers(quota, spec) and not (requests_of(spec) or limits_of(spec)):
            _check_stated(admission, quota)
        _check_counted(admission, quota)
    _check_rival_claims(admission)
    _check_critical(admission, quotas)


def _check_stated(admission: Admission, quota: ResourceQuota) -> None:
    requests = [name for name in _MANDATORY if name in quota.hard or f"requests.{name}" in quota.hard]
    limits = [name for name in _MANDATORY if f"limits.{name}" in quota.hard]

    def missing(container: Container) -> list[str]:
        return [f"requests.{name}" for name in requests if name not in requests_of(container)] + [
            f"limits.{name}" for name in limits if name not in limits_of(container)
        ]

    def limited_to_requests(container: Container) -> Container:
        asked = requests_of(container)
        added = {name: asked[name] for name in limits if name in asked}
        return with_resources(container, asked, added | limits_of(container))

    lacking = {each.name: names for each in all_containers(admission.spec) if (names := missing(each))}
    if not lacking:
        return
    what = join_and(sorted({name for names in lacking.values() for name in names}))
    where = f"the container{'s' * (len(lacking) > 1)} {first_few(lacking)}"
    changed = with_containers(admission.spec, limited_to_requests)
    fix = Fix(f"Set {what} on {where}")
    if not any(map(missing, all_containers(changed))):
        fixed = admission.with_spec(containers=changed.containers, init_containers=changed.init_containers)
        fix = Fix(f"{fix.advice}, for example equal to the requests", fixed)
    admission.refuse(Cause.QUOTA, f"The ResourceQuota {quota.name} requires {what} on {where}.", fix)


def _check_counted(admission: Admission, quota: ResourceQuota) -> None:
    """The ledger can count running pods and claims for a new quota, but not other objects."""
    counts = {"count/pods", *workload_usage(admission.pod_set.kind, exists=False, new_revision=True)}
    if (unknown := counts & (quota.hard.keys() - quota.used.keys())) and admission.in_namespace(PODS):
        sentence = f"The ResourceQuota {quota.name} has not counted {first_few(unknown)} yet, and we cannot."
        admission.caveat(sentence, voids_yes=True)


def _check_rival_claims(admission: Admission) -> None:
    """The ledger charges only the claims that pods use, but applying the manifest creates all of them."""
    pod_set, ledger = admission.pod_set, admission.state.extension(QuotaLedger)
    if not pod_set.rival_claims:
        return
    count, together = pod_set.replicas or 1, replace(pod_set, new_claims=pod_set.new_claims + pod_set.rival_claims)
    alone = {(each.quota, each.resource) for each in ledger.shortfalls(pod_set, count)}
    if short := {each.quota for each in ledger.shortfalls(together, count) if (each.quota, each.resource) not in alone}:
        sentence = (
            f"The manifest's claims together exceed the ResourceQuota {first_few(short)}, so some are not created."
        )
        admission.caveat(sentence, voids_yes=True)


def _check_critical(admission: Admission, quotas: list[ResourceQuota]) -> None:
    """GKE configures the plugin so that the system's priority classes need a quota that names them."""
    spec = admission.spec
    if "-gke." not in admission.state.snapshot.version or not spec.priority_class_name.startswith("system-"):
        return
    if not any(covers(each, spec) and "PriorityClass" in [scope.key for scope in each.scopes] for each in quotas):
        sentence = f"GKE admits the priority {spec.priority_class_name} only under a ResourceQuota with that scope."
        admission.caveat(sentence, voids_yes=admission.state.snapshot.of(RESOURCE_QUOTAS) is not None)
