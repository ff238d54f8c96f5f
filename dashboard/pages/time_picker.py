"""The control that chooses a page's time window, and the reading of that window from the URL."""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from django.core.exceptions import ValidationError
from django.http import QueryDict
from django.utils import timezone

from dashboard.services.time_range import PARAMETERS, RANGES, TimeRange, chosen_range, parse_time

_EARLIEST = datetime.fromtimestamp(0, UTC)
_SLACK = timedelta(minutes=1)


class Preset(NamedTuple):
    label: str
    url: str
    current: bool


class TimePicker(NamedTuple):
    shown: TimeRange | None  # None is all time.
    presets: list[Preset]  # Each fixes `from` and `to`, so that the address can be shared.
    live_url: str  # Follows the present if the window stands still, and the other way round.
    earlier_url: str
    later_url: str
    wider_url: str
    default_url: str  # Empty if no window was chosen.
    query: str  # The window, for links to other pages.


def read_range(query: QueryDict) -> TimeRange | None:
    """Raises a ValidationError whose messages name the parameter."""
    times: dict[str, datetime] = {}
    for name in PARAMETERS:
        if len(query.getlist(name)) > 1:
            raise ValidationError(f"{name}: give it only once.")
        if name != "range" and query.get(name):
            try:
                times[name] = parse_time(query.get(name, ""))
            except ValidationError as error:
                raise ValidationError(f"{name}: {error.messages[0]}") from None
    if (name := query.get("range", "")) and name not in RANGES:
        raise ValidationError(f"range must be one of {', '.join(RANGES)}.")
    try:
        return chosen_range(name, times.get("from"), times.get("to"))
    except ValidationError as error:
        raise ValidationError([f"{name}: {said[0]}" for name, said in error.message_dict.items()]) from None


def time_picker(query: QueryDict, shown: TimeRange | None) -> TimePicker:
    others = query.copy()
    for name in (*PARAMETERS, "page", "format"):
        others.pop(name, None)

    def url(window: dict[str, str]) -> str:
        changed = others.copy()
        changed.update(window)
        return f"?{changed.urlencode(safe=':')}"

    now = timezone.now()
    presets = [
        Preset(
            name.replace("min", " min").capitalize(),
            url(TimeRange(now - length, now).query),
            shown is not None and abs(shown.length - length) <= _SLACK,
        )
        for name, length in RANGES.items()
    ]
    default_url = url({}) if any(query.get(name) for name in PARAMETERS) else ""
    if shown is None:
        return TimePicker(None, presets, "", "", "", "", default_url, "")
    start, end, half = shown.start, shown.end, shown.length / 2
    nearest = next((name for name, length in RANGES.items() if shown.length <= length + _SLACK), "year")
    ahead = max(timedelta(0), min(half, now - end))
    back = min(half, start - _EARLIEST)
    window = QueryDict(mutable=True)
    window.update({"range": query["range"]} if query.get("range") else shown.query)  # type: ignore[dict-item]
    return TimePicker(
        shown,
        presets,
        live_url=url(shown.query if shown.live else {"range": nearest}),
        earlier_url=url(TimeRange(start - back, end - back).query),
        later_url=url(TimeRange(start + ahead, end + ahead).query) if ahead and not shown.live else "",
        wider_url=url(TimeRange(max(_EARLIEST, start - 2 * half + ahead), end + ahead).query),
        default_url=default_url,
        query=window.urlencode(safe=":"),
    )
