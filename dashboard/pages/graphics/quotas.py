"""The bar of one resource in a queue."""

from html import escape

from django.utils.safestring import SafeString

from dashboard.pages.formatting import format_rounded
from dashboard.pages.graphics.bars import bar
from scheduling.rules.queues import Quota


def quota_meter(quota: Quota) -> SafeString:
    """What it has borrowed lengthens the bar past its quota."""

    def shown(amount: int) -> str:
        return format_rounded(quota.resource, amount)

    parts = {"used": quota.used - quota.borrowed, "borrowed": quota.borrowed, "lendable": quota.lendable}
    notes = [f"{shown(parts[name])} {name}" for name in ("borrowed", "lendable") if parts[name]]
    if quota.available is not None:
        notes.append(f"{shown(quota.available)} available")
    limit = ", no limit" if quota.quota is None else f" of {shown(quota.quota)}"
    drawn = bar(0 if quota.quota is None else max(quota.quota, quota.used), *parts.items())
    return SafeString(
        f'<div class="quota"><span>{escape(quota.resource)}</span> <b>{shown(quota.used)}{limit}</b>'
        f"{drawn} <small>{', '.join(notes)}</small></div>"
    )
