"""The list of alerts with their deliveries, and the dialog that tests the channels."""

from django import forms
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404

from dashboard import filters
from dashboard.pages.dialogs import Confirmation, OutcomeLine, confirm, show_outcome
from dashboard.pages.export import fields
from dashboard.pages.forms import posted
from dashboard.pages.links import url
from dashboard.pages.lists import ListPage
from dashboard.services import alerts
from scheduling.alerts.routing import missing_channels
from scheduling.models import Alert, Channel, Delivery, Route


def _channels_and_routes() -> dict[str, object]:
    channels, routes = list(alerts.channels()), list(Route.objects.all())
    return {
        "channels": channels,
        "routes": routes,
        "missing": missing_channels(routes, channels),
        "has_default": any(each.audience == Channel.Audience.ALERTS for each in channels),
    }


ALERTS = ListPage(
    name="alerts",
    noun="alert",
    rows=filters.alerts,
    filters=filters.AlertFilter,
    menus=("cluster", "kind", "undelivered", "silenced"),
    csv=fields("id", "at", "cluster", "kind", "title", "reason", "incident", "silence")
    | {"deliveries": lambda alert: [f"{each.channel_name}: {each.status}" for each in alert.deliveries.all()]},
    extra=lambda shown: _channels_and_routes(),
)

_TEST = Confirmation(
    "Send a test",
    "Send the test",
    (
        "Every channel gets one message, which is tried once.",
        "A paging service opens an incident for it, which you must resolve there.",
    ),
)


def send_test(request: HttpRequest) -> HttpResponse:
    def act(actor: str) -> str:
        return url("alert_outcome", alerts.send_test(actor=actor).pk)

    return confirm(request, _TEST, forms.Form(posted(request)), act)


def alert_outcome(request: HttpRequest, pk: int) -> HttpResponse:
    alert = get_object_or_404(Alert, pk=pk)
    deliveries = list(alert.deliveries.all())
    lines = [OutcomeLine(each.outcome, each.channel_name, each.error) for each in deliveries]
    return show_outcome(
        request, alert.title, lines, alert.at if any(each.status in Delivery.OPEN for each in deliveries) else None
    )
