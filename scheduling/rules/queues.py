"""A batch queue and its quota, whichever add-on keeps it."""

from datetime import datetime
from enum import StrEnum

from msgspec import Struct


class QueueState(StrEnum):
    ACTIVE = "active"  # Also when it is full.
    STOPPED = "stopped"  # Someone has put it on hold.
    INACTIVE = "inactive"  # It admits nothing until it is repaired.
    MISSING = "missing"  # It does not exist, but workloads wait for it.


class Quota(Struct, frozen=True, kw_only=True):
    """One resource of one flavor. cpu is in millicores, and all else in its base unit."""

    flavor: str = ""
    resource: str
    quota: int | None  # None if there is no limit.
    used: int = 0  # With what it has borrowed.
    borrowed: int = 0
    lendable: int = 0  # The unused part of its quota that its cohort may borrow.
    available: int | None = None  # What it could still admit, by borrowing too. None if we cannot tell.


class Queue(Struct, frozen=True, kw_only=True):
    name: str
    cohort: str = ""
    state: QueueState = QueueState.ACTIVE
    problem: str = ""  # Why it is not active, as a sentence.
    waiting: int = 0  # Workloads, not pods.
    inadmissible: int = 0  # Those of them that waiting will not help.
    admitted: int = 0
    oldest: datetime | None = None  # Since when the longest has waited.
    quotas: tuple[Quota, ...] = ()
