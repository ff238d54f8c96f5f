"""Evaluates the alert rules once. The alerts, their deliveries and the timers are stored together or not at all."""

from collections.abc import Iterable
from dataclasses import asdict

import msgspec
from django.db import transaction
from django.utils import timezone

from scheduling.alerts import inputs
from scheduling.alerts.headroom import short_pools
from scheduling.alerts.routing import Routes
from scheduling.alerts.waiting import long_waits
from scheduling.models import Action, Alert, AlertMemory, Channel, Delivery, Incident
from scheduling.rules import alerts


@transaction.atomic
def evaluate_alerts() -> None:
    row = AlertMemory.locked()
    now = timezone.now()  # After the lock, so that a round which waited does not turn the clock back.
    silenced = inputs.silences(now)
    actions = inputs.actions(silenced)
    fleet = inputs.fleet(silenced)
    others = [*filter(None, actions.values()), *inputs.ending_overrides(now), *long_waits(fleet, now)]
    others += short_pools(fleet, now)
    before = msgspec.convert(row.memory, alerts.AlertState)
    routes = Routes(fleet)
    memory, events = alerts.advance(before, fleet, others, now, routes.audiences)

    for event in events:
        fields = asdict(event) | {"path": _page_of(event)}
        audiences = fields.pop("channels")
        alert = Alert.objects.create(at=now, **fields)
        if not alert.silence:
            address_to(alert, routes.channels(alert, audiences))
    seen = [pk for pk, condition in actions.items() if condition is None or alerts.is_firing(memory, condition)]
    Action.objects.filter(pk__in=seen).update(announced=True)
    row.memory = msgspec.to_builtins(memory)
    row.save()


def address_to(alert: Alert, channels: Iterable[Channel]) -> None:
    Delivery.objects.bulk_create(Delivery(alert=alert, channel=each, channel_name=each.name) for each in channels)


def _page_of(event: alerts.Notification) -> str:
    """An alert about one cluster's health links to its incident, and the recovery to where its alert did."""
    if event.cluster_id and event.kind is alerts.AlertKind.RECOVERED:
        first = Alert.objects.filter(cluster=event.cluster_id, incident=event.incident).last()
        return first.path if first and first.path.startswith("/incidents/") else event.path
    if event.path and event.kind in (alerts.AlertKind.NOT_READY, alerts.AlertKind.UNKNOWN, alerts.AlertKind.LOSS):
        incident = Incident.objects.filter(cluster=event.cluster_id or 0, ended_at=None).first()
        return incident.path if incident else event.path
    return event.path
