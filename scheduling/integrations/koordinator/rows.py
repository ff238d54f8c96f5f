"""A reservation's balance as plain fields, for the database and for `schedwatch report`."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from scheduling.integrations.koordinator.expiry import due_at, has_bad_ttl
from scheduling.integrations.koordinator.reservation import Balance, Reservation


def reservation_fields(balance: Balance) -> dict[str, Any]:
    reservation = balance.reservation
    return {
        "name": reservation.name,
        "uid": reservation.uid,
        "phase": reservation.phase,
        "node": reservation.node,
        "allocatable": reservation.allocatable,
        "requested": reservation.requested,
        "allocated": balance.allocated,
        "reported": dict.fromkeys(reservation.allocatable, 0) | reservation.reported,
        "remaining": balance.remaining,
        "leaked": balance.overcharged,
        "idle": any(balance.remaining.values()),
        "leaked_percent": _leaked_percent(balance),
        "owners": sorted(f"{pod.namespace}/{pod.name}" for pod in balance.owners),
        "reported_owners": sorted(f"{owner.namespace}/{owner.name}" for owner in reservation.reported_owners),
        "expires_at": due_at(reservation),
        "expiry_unknown": has_bad_ttl(reservation),
        "terminating": reservation.deleting,
        "finalizers": list(reservation.finalizers),
    }


def _leaked_percent(balance: Balance) -> float:
    """Of the resource that has leaked most, so that leaks of cpu, memory and GPUs can be ranked together."""
    reserved = balance.reservation.allocatable
    return max(
        (100 * value / max(value, reserved.get(name, 0)) for name, value in balance.overcharged.items()), default=0
    )


def stored_reservation(row: Mapping[str, Any], now: datetime) -> Reservation:
    """The row does not say when it was created, which has no bearing on the room that it holds."""
    return Reservation(**row, created=now)
