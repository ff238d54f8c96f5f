"""The list of overrides, with the planned ones and the windows above it."""

from django.utils import timezone

from dashboard import filters
from dashboard.pages.export import fields
from dashboard.pages.lists import PAGE_SIZE, ListPage
from scheduling.models import Override, Window


def _ahead() -> dict[str, object]:
    now = timezone.now()
    starts = [(window, start) for window in Window.objects.all() if (start := window.next_start(now))]
    return {
        "planned": list(Override.objects.planned(now).filter(window="").order_by("starts_at")[:PAGE_SIZE]),
        "windows": sorted(starts, key=lambda each: each[1]),
    }


OVERRIDES = ListPage(
    name="overrides",
    noun="override",
    rows=filters.overrides,
    filters=filters.OverrideFilter,
    menus=("active", "cluster", "kind"),
    defaults={"active": "true"},
    csv=fields("cluster", "kind", "namespace", "name", "reason", "actor", "created_at", "expires_at", "ended_at")
    | fields("ended_by", "active", "starts_at", "window"),
    extra=lambda shown: _ahead(),
)
