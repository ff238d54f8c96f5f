"""The history list, an event's page, and the list of overrides."""

import yaml
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, render
from django.views.decorators.http import require_safe

from dashboard import filters
from dashboard.pages.export import fields
from dashboard.pages.lists import ListPage
from scheduling.models import Action, Event

HISTORY = ListPage(
    name="history",
    noun="event",
    rows=filters.events,
    filters=filters.EventFilter,
    menus=("cluster", "category", "outcome"),
    csv=fields("at", "cluster", "category", "kind", "namespace", "name", "summary", "outcome", "reason", "actor"),
)


@require_safe
def event_page(request: HttpRequest, pk: int) -> HttpResponse:
    action = Action.objects.filter(pk=pk).first()
    manifest = yaml.safe_dump(action.manifest, allow_unicode=True) if action and action.manifest else ""
    context = {"event": action or get_object_or_404(Event, pk=pk), "action": action, "manifest": manifest}
    return render(request, "event.html", context)
