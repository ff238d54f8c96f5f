"""The use of each ResourceQuota, followed as a simulation creates and deletes pods."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from copy import copy
from dataclasses import dataclass

from scheduling.kinds.common.podspec import PodSpec
from scheduling.kinds.common.quantities import total
from scheduling.kinds.persistent_volume_claim import CLAIMS
from scheduling.kinds.pod import PODS, Pod
from scheduling.kinds.resource_quota import RESOURCE_QUOTAS, ResourceQuota
from scheduling.rules.checkpoints import checkpoint
from scheduling.rules.text import join_and
from scheduling.simulator.admission.base import ByNamespace
from scheduling.simulator.admission.claims import missing_claims
from scheduling.simulator.admission.quota_usage import claim_usage, covers, pod_usage, workload_usage
from scheduling.simulator.admission.resources import ONE, Exact, format_exact
from scheduling.simulator.podset import NewClaim, PodSet, full_spec
from scheduling.simulator.results import Cause, Diagnosis
from scheduling.simulator.state.cluster import ClusterState

_Entry = tuple[str, str, str]  # A quota's namespace and name, and one of its resources.
_Charge = Counter[_Entry]


@dataclass(frozen=True, slots=True)
class Shortfall:
    """One resource of one quota that does not allow what is asked. Amounts are in billionths."""

    namespace: str
    quota: str
    resource: str  # Such as "requests.cpu" or "count/deployments.apps".
    hard: int
    used: int
    needed: int

    @property
    def missing(self) -> int:
        return self.used + self.needed - self.hard

    def format(self, amount: int) -> str:
        return format_exact(self.resource, amount)


def quota_refusal(shortfalls: Sequence[Shortfall]) -> Diagnosis:
    """For the first quota among them."""
    parts = [
        f"{each.resource} is limited to {each.format(each.hard)} with {each.format(each.used)} in use, "
        f"and it needs {each.format(each.needed)}"
        for each in shortfalls
        if each.quota == shortfalls[0].quota
    ]
    sentence = f"It would exceed the ResourceQuota {shortfalls[0].quota}: {'; '.join(parts)}."
    return Diagnosis(cause=Cause.QUOTA, sentence=sentence)


def raising_advice(shortfalls: Sequence[Shortfall]) -> str:
    """With no full stop."""
    by_quota: dict[str, list[str]] = {}
    for each in shortfalls:
        raised = f"{each.resource} by {each.format(each.missing)} (to {each.format(each.hard + each.missing)})"
        by_quota.setdefault(each.quota, []).append(raised)
    return "Raise " + ", and ".join(f"the ResourceQuota {name}'s {join_and(parts)}" for name, parts in by_quota.items())


class QuotaLedger:
    """A state's extension. Pod sets must have been admitted.

    `first` is the index of the first replica in question. It matters only for claims, which a StatefulSet's replica
    may have already. Adding pods to the state or removing them does not change the ledger.
    """

    def __init__(self, state: ClusterState) -> None:
        self._state = state
        self._objects = state.extension(ByNamespace)
        self._charged: _Charge = Counter()
        self._raised: _Charge = Counter()
        self._created_claims: set[str] = set()
        # Forks share these two.
        self._counted: dict[tuple[str, str], Exact] = {}
        self._per_pod: dict[int, tuple[PodSet, _Charge]] = {}

    def fork(self, state: ClusterState) -> "QuotaLedger":
        fork = copy(self)
        fork._state, fork._charged, fork._raised = state, self._charged.copy(), self._raised.copy()
        fork._created_claims = self._created_claims.copy()
        return fork

    def invalidate(self) -> None:
        pass

    def allowed(self, pod_set: PodSet, wanted: int, first: int = 0) -> int:
        """How many of the wanted pods may be created."""
        if not self.shortfalls(pod_set, wanted, first):
            return wanted
        return bisect_left(range(1, wanted), True, key=lambda count: bool(self.shortfalls(pod_set, count, first)))

    def shortfalls(self, pod_set: PodSet, count: int = 1, first: int = 0) -> list[Shortfall]:
        """What keeps this many more pods from being created."""
        return list(self._exceeded(self._charge_for(pod_set, count, first)))

    def charge(self, pod_set: PodSet, count: int = 1, first: int = 0) -> None:
        """For pods that are created, bound or not, and their claims."""
        if charge := self._charge_for(pod_set, count, first):
            self._charged.update(charge)
            self._created_claims |= {key for key, _ in missing_claims(self._state, pod_set, count, first)}

    def refund(self, pod_set: PodSet, count: int = 1) -> None:
        """For pods that were charged and are gone. Only the claims of their ephemeral volumes go with them."""
        self._charged.subtract(_times(self._pod_charge(pod_set), count))

    def charge_terminating(self, pod_set: PodSet, count: int = 1) -> None:
        """For pods that were refunded, but whose objects stay past their grace period."""
        charge = self._pod_charge(pod_set)
        self._charged.update({entry: charge[entry] * count for entry in charge if entry[2] == "count/pods"})

    def credit(self, pod: Pod) -> None:
        """For a pod of the cluster that is gone. The claims of its ephemeral volumes go with it."""
        if not self._quotas(pod.namespace):
            return
        charge = self._split(pod.namespace, pod_usage(spec := full_spec(pod)), spec)
        if self._state.snapshot.pods.get(f"{pod.namespace}/{pod.name}", pod).deletion_deadline:
            charge = Counter({entry: amount for entry, amount in charge.items() if self._counts_every_pod(entry)})
        self._charged.subtract(charge)
        claims = self._state.snapshot.of(CLAIMS) or {}
        for volume, name in zip(pod.volumes, pod.claim_names, strict=True):
            if volume.ephemeral is not None and (claim := claims.get(f"{pod.namespace}/{name}")):
                self._charged.subtract(self._split(pod.namespace, claim_usage(claim.storage_class, claim.size)))

    def create_workload(self, pod_set: PodSet, *, exists: bool = False, new_revision: bool = True) -> list[Shortfall]:
        """Charge for the workload's own object and its revision. If that falls short, none of its new pods is made."""
        usage = workload_usage(pod_set.kind, exists=exists, new_revision=new_revision)
        if pod_set.operated and not exists:
            usage = {resource: number * ONE for resource, number in pod_set.operated.objects.items()}
        charge = self._split(pod_set.namespace, usage)
        if not (shortfalls := list(self._exceeded(charge))):
            self._charged.update(charge)
        return shortfalls

    def raise_limits(self, shortfalls: Sequence[Shortfall]) -> None:
        """To try the advice."""
        self._raised.update({(each.namespace, each.quota, each.resource): each.missing for each in shortfalls})

    def _quotas(self, namespace: str) -> Sequence[ResourceQuota]:
        return self._objects.of(RESOURCE_QUOTAS, namespace)

    def _split(self, namespace: str, usage: Exact, spec: PodSpec | None = None) -> _Charge:
        """Among the quotas that count it. One with scopes counts only pods."""
        return Counter(
            {
                (namespace, quota.name, resource): usage[resource]
                for quota in self._quotas(namespace)
                if (not quota.scopes if spec is None else covers(quota, spec))
                for resource in quota.hard
                if usage.get(resource)
            }
        )

    def _claim_charge(self, namespace: str, claim: NewClaim) -> _Charge:
        storage_class = self._state.storage.default_class if claim.storage_class is None else claim.storage_class
        return self._split(namespace, claim_usage(storage_class, claim.size))

    def _pod_charge(self, pod_set: PodSet) -> _Charge:
        if id(pod_set) not in self._per_pod:  # The entry holds the pod set, so no other can get its id.
            charge = self._split(pod_set.namespace, pod_usage(pod_set.spec), pod_set.spec)
            for claim in pod_set.new_claims:
                if claim.ephemeral:
                    charge.update(self._claim_charge(pod_set.namespace, claim))
            self._per_pod[id(pod_set)] = pod_set, charge
        return self._per_pod[id(pod_set)][1]

    def _charge_for(self, pod_set: PodSet, count: int, first: int) -> _Charge:
        if not count or not self._quotas(pod_set.namespace):
            return Counter()
        charge = _times(self._pod_charge(pod_set), count)
        missing = missing_claims(self._state, pod_set, count, first)
        numbers = Counter(claim.name for key, claim in missing if key not in self._created_claims)
        for claim in pod_set.new_claims:
            if numbers[claim.name] and not claim.ephemeral:
                charge.update(_times(self._claim_charge(pod_set.namespace, claim), numbers.pop(claim.name)))
        return charge

    def _quota(self, entry: _Entry) -> ResourceQuota:
        return (self._state.snapshot.of(RESOURCE_QUOTAS) or {})[f"{entry[0]}/{entry[1]}"]

    def _used_before(self, entry: _Entry) -> int:
        quota, resource = self._quota(entry), entry[2]
        return quota.used[resource] if resource in quota.used else self._count(quota).get(resource, 0)

    def _counts_every_pod(self, entry: _Entry) -> bool:
        """A quota stops counting a terminating pod that has overstayed its grace period."""
        return self._used_before(entry) >= self._count(self._quota(entry)).get(entry[2], 0)

    def _exceeded(self, charge: _Charge) -> Iterator[Shortfall]:
        for entry, needed in sorted(charge.items()):
            hard = self._quota(entry).hard[entry[2]] + self._raised[entry]
            used = max(0, self._used_before(entry) + self._charged[entry])
            if used + needed > hard:
                yield Shortfall(*entry, hard, used, needed)

    def _count(self, quota: ResourceQuota) -> Exact:
        """What the cached pods and claims use. The quota controller will find that for a quota that is new."""
        key = quota.namespace, quota.name
        if key not in self._counted:
            checkpoint()
            specs = map(full_spec, self._objects.of(PODS, quota.namespace))
            claims = () if quota.scopes else self._objects.of(CLAIMS, quota.namespace)
            usages = [pod_usage(spec) for spec in specs if covers(quota, spec)]
            self._counted[key] = total(usages + [claim_usage(each.storage_class, each.size) for each in claims])
        return self._counted[key]


def _times(charge: _Charge, count: int) -> _Charge:
    return Counter({entry: amount * count for entry, amount in charge.items()})
