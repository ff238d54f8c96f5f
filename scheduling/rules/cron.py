"""When a recurring window is open. Its start follows the local clock, and its length is real time."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from functools import cache, lru_cache
from typing import NamedTuple
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

_EXAMPLE = 'For example, "0 2 * * SAT" is Saturday at 02:00.'
_CLOCK_CHANGE = timedelta(hours=3)  # No zone moves its clocks by more.


class Span(NamedTuple):
    start: datetime
    end: datetime


def why_bad_cron(cron: str) -> str:
    if len(cron.split()) != 5:
        return f"A cron expression has five fields: minute, hour, day of the month, month and weekday. {_EXAMPLE}"
    try:
        next(CronSim(cron, datetime.now(UTC)))
    except CronSimError as error:
        return f"{error} in the cron expression. {_EXAMPLE}"
    except StopIteration:
        return "The cron expression never comes true."
    return ""


def why_bad_zone(name: str) -> str:
    return "" if name in _zones() else f'"{name}" is not a time zone. Use a name such as Europe/Berlin or UTC.'


def explain(cron: str) -> str:
    return CronSim(cron, datetime.now(UTC)).explain()


def next_start(cron: str, zone: str, now: datetime) -> datetime | None:
    return next(_starts(cron, zone, now), None)


def current_and_next(cron: str, zone: str, minutes: int, now: datetime) -> tuple[Span, ...]:
    """The occurrence that is under way, if one is, and the next. Occurrences that touch are joined."""
    return _spans(cron, zone, timedelta(minutes=minutes), now.astimezone(UTC).replace(second=0, microsecond=0))


@lru_cache(maxsize=1024)
def _spans(cron: str, zone: str, length: timedelta, minute: datetime) -> tuple[Span, ...]:
    spans: list[Span] = []
    for start in _starts(cron, zone, minute - length):
        if spans and start <= spans[-1].end:
            spans[-1] = Span(spans[-1].start, start + length)
        else:
            spans.append(Span(start, start + length))
        if start > minute:
            break
    return tuple(spans)


def _starts(cron: str, zone: str, after: datetime) -> Iterator[datetime]:
    # The library counts in local time, which is ambiguous around a change of the clocks. So begin before any.
    local = CronSim(cron, (after - _CLOCK_CHANGE).astimezone(ZoneInfo(zone)))
    return (start for each in local if (start := each.astimezone(UTC)) > after)


@cache
def _zones() -> set[str]:
    return available_timezones() - {"localtime", "Factory"}
