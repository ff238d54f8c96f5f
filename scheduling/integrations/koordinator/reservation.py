"""Koordinator's Reservation, and its balance: how much of it pods have taken."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

import msgspec
from msgspec import Raw, field

from scheduling.integrations.koordinator.claims import claim_of
from scheduling.kinds.common.kind import DECODE_ERRORS, Kind
from scheduling.kinds.common.meta import Cached, Object, Status, Time
from scheduling.kinds.common.podspec import (
    PodSpec,
    Shape,
)
from scheduling.kinds.common.quantities import Amounts, Quantities, amounts, nonzero, rounded_up, total
from scheduling.kinds.common.requests import pod_requests
from scheduling.kinds.pod import Pod


class PodReference(Shape, frozen=True):
    namespace: str = ""
    name: str = ""
    uid: str = ""


class ReservationSpec(Shape, frozen=True):
    ttl: str | None = None
    expires: Time | None = None
    allocate_once: bool = True
    unschedulable: bool = False
    owners: tuple[dict[str, object], ...] = ()
    template: Raw = Raw(b"{}")  # The CRD accepts junk here.


class _Template(Shape, frozen=True):
    spec: PodSpec


class ReservationStatus(Status, frozen=True):
    node_name: str = ""
    allocatable: Quantities = {}
    allocated: Quantities = {}
    current_owners: tuple[PodReference, ...] = ()


class ReservationSchema(Object, frozen=True):
    spec: ReservationSpec = ReservationSpec()
    status: ReservationStatus = field(default_factory=ReservationStatus)


class Reservation(Cached, frozen=True, kw_only=True):
    name: str
    uid: str = ""
    created: datetime
    phase: str = "Pending"
    expired: bool = False
    node: str = ""
    ttl: str | None = None  # A Go duration, unparsed: the CRD accepts junk.
    expires: datetime | None = None
    allocate_once: bool = True
    unschedulable: bool = False  # It keeps its room, but takes no more pods.
    may_claim: tuple[dict[str, object], ...] = ()  # `spec.owners`, as Koordinator spells it.
    allocatable: Amounts = {}
    requested: Amounts = {}  # By its template, while it has no `allocatable`.
    reported: Amounts = {}
    reported_owners: tuple[PodReference, ...] = ()
    deleting: bool = False
    finalizers: tuple[str, ...] = ()
    protected: bool = False

    @property
    def holds_room(self) -> bool:
        return self.phase == "Available"

    def balance(self, pods_on_its_node: Iterable[Pod]) -> "Balance":
        """What its owners have taken, and what is left. Only bound pods draw on it."""
        if not self.holds_room:
            nothing = dict.fromkeys(self.allocatable, 0)
            return Balance(self, (), nothing, nothing)
        owners = tuple(pod for pod in pods_on_its_node if (claim := claim_of(pod)) and claim.uid == self.uid)
        # Koordinator rounds the sum, where the scheduler rounds each pod.
        taken = rounded_up(total(pod.exact_requests for pod in owners)) | {"pods": len(owners)}
        allocated = {name: taken.get(name, 0) for name in self.allocatable}
        remaining = {name: max(0, value - allocated[name]) for name, value in self.allocatable.items()}
        return Balance(self, owners, allocated, remaining)


@dataclass(frozen=True, slots=True)
class Balance:
    reservation: Reservation
    owners: tuple[Pod, ...]
    allocated: Amounts
    remaining: Amounts

    @property
    def overcharged(self) -> Amounts:
        """What Koordinator charges beyond what bound pods take."""
        reported = self.reservation.reported if self.reservation.phase == "Available" else {}
        return nonzero({name: max(0, value - self.allocated.get(name, 0)) for name, value in reported.items()})


def _requested(template: Raw) -> Amounts:
    try:
        requests = pod_requests(msgspec.json.decode(template, type=_Template).spec)
    except DECODE_ERRORS:
        return {}
    return {name: value for name, value in requests.items() if name != "pods"}


def _decode(item: ReservationSchema) -> Reservation:
    return Reservation(
        name=item.metadata.name,
        uid=item.metadata.uid,
        created=item.metadata.creation_timestamp,
        phase=item.status.phase or "Pending",
        expired=item.status.condition("Ready").reason == "Expired",
        node=item.status.node_name,
        ttl=item.spec.ttl,
        expires=item.spec.expires,
        allocate_once=item.spec.allocate_once,
        unschedulable=item.spec.unschedulable,
        may_claim=item.spec.owners,
        allocatable=amounts(item.status.allocatable),
        requested={} if item.status.allocatable else _requested(item.spec.template),
        reported=amounts(item.status.allocated),
        reported_owners=item.status.current_owners,
        finalizers=item.metadata.finalizers,
        deleting=item.metadata.deletion_timestamp is not None,
        protected=item.metadata.annotations.protected,
    )


RESERVATIONS = Kind(
    name="reservations",
    group="scheduling.koordinator.sh",
    versions=("v1alpha1",),
    plural="reservations",
    schema=ReservationSchema,
    decode=_decode,
)


def own_balances(balances: Iterable[object]) -> list[Balance]:
    """Node usage knows balances only by their protocol. This gives them their full type back."""
    return [each for each in balances if isinstance(each, Balance)]
