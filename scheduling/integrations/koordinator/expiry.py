"""When a reservation expires."""

import re
from datetime import UTC, datetime, timedelta

from scheduling.integrations.koordinator.reservation import Reservation
from scheduling.rules.text import in_utc

_UNIT_SECONDS = {"ns": 1e-9, "us": 1e-6, "\u00b5s": 1e-6, "\u03bcs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_DURATION_PART = re.compile(rf"([0-9]+(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_UNIT_SECONDS)})")
_DURATION = re.compile(rf"[+-]?(?:0|(?:{_DURATION_PART.pattern})+)")
_MAX_DURATION_SECONDS = 2**63 / 1e9
# The CRD accepts times that overflow on the way to another zone.
_EARLIEST, _LATEST = datetime(1970, 1, 1, tzinfo=UTC), datetime(9999, 1, 1, tzinfo=UTC)


def go_duration(text: str) -> timedelta | None:
    """A duration such as `90m` or `24h0m0s`. None for anything that Go refuses, such as `1d`."""
    if len(text) > 100 or not _DURATION.fullmatch(text):
        return None
    seconds = sum(float(number) * _UNIT_SECONDS[unit] for number, unit in _DURATION_PART.findall(text))
    if seconds > _MAX_DURATION_SECONDS:
        return None
    return timedelta(seconds=-seconds if text.startswith("-") else seconds)


def has_bad_ttl(reservation: Reservation) -> bool:
    return reservation.ttl is not None and go_duration(reservation.ttl) is None


def due_at(reservation: Reservation) -> datetime | None:
    """When the reservation expires. None if it never does, or if its ttl is junk and so we cannot tell."""
    expires = reservation.expires and max(_EARLIEST, min(reservation.expires, _LATEST))
    if reservation.ttl is None:
        return expires
    ttl = go_duration(reservation.ttl)
    if not ttl:
        return None  # A zero ttl also turns `expires` off.
    return min(reservation.created + ttl, expires or _LATEST)


def overdue(reservation: Reservation, now: datetime) -> str:
    """Why the reservation should be gone by now, or nothing."""
    if reservation.phase == "Failed":
        return "The reservation has expired." if reservation.expired else "The reservation has failed."
    due = due_at(reservation)
    if reservation.phase == "Succeeded" or due is None or now <= due:
        return ""
    return f"The reservation was due to expire at {in_utc(due)} but is {reservation.phase}."
