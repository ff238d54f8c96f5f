"""The time window of a page or of a request to the API: `from` and `to`, or a `range` that ends now."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from django.core.exceptions import ValidationError
from django.utils import timezone
from django.utils.dateparse import parse_datetime

from dashboard.services.limits import DATE_LIMITS

RANGES = {
    "15min": timedelta(minutes=15),
    "hour": timedelta(hours=1),
    "day": timedelta(days=1),
    "week": timedelta(days=7),
    "month": timedelta(days=30),
    "year": timedelta(days=365),
}
PARAMETERS = ("range", "from", "to")
BAD_TIME = "Give a time such as 2030-01-31T18:00:00Z or 2030-01-31T19:00+01:00."
_LOST_PLUS = re.compile(r"(\d\d:\d\d(?::\d\d(?:\.\d+)?)?) (\d\d(?::?\d\d)?)$")


@dataclass(frozen=True, slots=True)
class TimeRange:
    start: datetime
    end: datetime
    live: bool = False  # It ends now, whenever that is.

    @classmethod
    def last(cls, name: str) -> "TimeRange":
        now = timezone.now()
        return cls(now - RANGES[name], now, live=True)

    @property
    def length(self) -> timedelta:
        return self.end - self.start

    @property
    def query(self) -> dict[str, str]:
        """The parameters that show this very time on any later day."""
        return {
            "from": format_parameter(self.start),
            "to": format_parameter(self.end + timedelta(microseconds=999_999)),
        }


def format_parameter(at: datetime) -> str:
    return at.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def parse_time(text: str) -> datetime:
    """A time with no zone is in UTC. A `+` that was typed into a URL arrives as a space."""
    try:
        at = parse_datetime(_LOST_PLUS.sub(r"\1+\2", text.strip()[:100]))
    except ValueError:
        at = None
    if at is None:
        raise ValidationError(BAD_TIME, "invalid")
    at = at if at.tzinfo else at.replace(tzinfo=UTC)
    for within_limit in DATE_LIMITS:
        within_limit(at)
    return at


def chosen_range(
    name: str | None, start: datetime | None, end: datetime | None, length: timedelta = RANGES["day"]
) -> TimeRange | None:
    """None if nothing was chosen. `from` alone runs until now, and `to` alone ends a window of this length."""
    if name and (start or end):
        raise ValidationError({"range": "Give either a range, or from and to."})
    if name:
        return TimeRange.last(name)
    if start is None:
        return TimeRange(end - length, end) if end else None
    chosen = TimeRange(start, end or timezone.now(), live=end is None)
    if chosen.start >= chosen.end:
        raise ValidationError({"from": f"Give a time before {'to' if end else 'now'}."})
    return chosen
