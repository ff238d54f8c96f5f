from typing import Protocol

from django.utils.safestring import SafeString

from dashboard.pages.formatting import format_rounded
from scheduling.kinds.common.quantities import Amounts, gpus


class HasUsage(Protocol):
    allocatable: Amounts
    used: Amounts
    reserved: Amounts
    free: Amounts


def amount_of(amounts: Amounts, resource: str) -> int:
    return gpus(amounts) if resource == "gpus" else amounts.get(resource, 0)


def bar(whole: float, *parts: tuple[str, float]) -> SafeString:
    """Parts of a whole, left to right, each with its class."""
    rects, left = [], 0.0
    for css, amount in parts:
        width = min(100 - left, 100 * amount / whole) if whole > 0 else 0
        if width > 0:
            rects.append(f'<rect class="{css}" x="{left:.1f}%" width="{width:.1f}%" height="100%"/>')
            left += width
    return SafeString(f'<svg class="bar" aria-hidden="true">{"".join(rects)}</svg>')


def meter(figures: HasUsage, resource: str, *, usable: bool = True, missing: int = 0) -> SafeString:
    """Draw a bar of used, reserved and free capacity. The remainder is on nodes that cannot take pods."""
    whole = amount_of(figures.allocatable, resource)
    if not whole and not missing:
        return SafeString('<span class="none">&ndash;</span>')
    used, reserved = amount_of(figures.used, resource), amount_of(figures.reserved, resource)
    free = max(0, amount_of(figures.free, resource)) if usable else 0
    closed = max(0, whole - used - free)
    parts = {"used": used - reserved, "reserved": reserved, "unavailable": closed, "missing": missing}
    whole += missing
    told = ", ".join(f"{format_rounded(resource, amount)} {name}" for name, amount in parts.items() if amount)
    free_words = f"{format_rounded(resource, free)} free"
    note = f'<span class="bad toned">{missing:,} missing</span>' if missing else f"<span>{free_words}</span>"
    return SafeString(
        f'<div class="meter" title="Of {format_rounded(resource, whole)}: {told}{", " * bool(told)}{free_words}">'
        f"<b>{100 * used / whole:.0f}%</b>{note}{bar(whole, *parts.items())}</div>"
    )
