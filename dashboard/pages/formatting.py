"""Amounts and times as they are shown."""

from datetime import UTC, datetime

from django.utils import timezone

from scheduling.kinds.common.quantities import format_quantity

RESOURCES = {"cpu": "CPU", "memory": "Memory", "gpus": "GPUs"}

_FORMATS = {
    "day": "%b %d",
    "clock": "%H:%M",
    "tick": "%H:%M:%S",
    "minute": "%b %d, %H:%M UTC",
    "second": "%b %d, %H:%M:%S UTC",
}


def format_rounded(resource: str, amount: int) -> str:
    """Format an amount to about three digits, for totals and bars."""
    if resource == "seconds":
        whole_minutes = amount >= 120 and amount % 60 == 0
        return f"{round(amount / 60):,} min" if whole_minutes or amount >= 600 else f"{amount} s"
    number, space, unit = format_quantity(resource, amount).partition(" ")
    if number.endswith("m"):
        return number
    value = float(number)
    return f"{round(value):,}{space}{unit}" if abs(value) >= 100 else f"{value:.3g}{space}{unit}"


def format_duration(seconds: float) -> str:
    """Format a duration, such as "5 min". It must match live.js, which updates it in the browser."""
    for limit, size, unit in ((120, 1, "s"), (7200, 60, "min"), (172_800, 3600, "h")):
        if seconds < limit:
            return f"{max(0, int(seconds // size))} {unit}"
    return f"{int(seconds // 86_400)} d"


def format_time(at: datetime, style: str) -> str:
    """Format a time in UTC, or relative to now. live.js converts it to the reader's time zone."""
    if style in _FORMATS:
        return at.astimezone(UTC).strftime(_FORMATS[style])
    ahead = (at - timezone.now()).total_seconds()
    if style == "left":
        return format_duration(ahead)
    if style == "in" or (style == "relative" and ahead >= 0):
        return f"in {format_duration(ahead)}" if ahead >= 1 else "now"
    return f"{format_duration(-ahead)} ago" if style in ("ago", "relative") else format_duration(-ahead)


def svg_tooltip(timestamp: float, text: str) -> str:
    """An SVG tooltip that starts with a time. The text must be safe already."""
    when = format_time(datetime.fromtimestamp(timestamp, UTC), "minute")
    return f'<title data-at="{timestamp:.0f}" data-as="minute" data-text="{text}">{when}{text}</title>'
