"""What the settings, the overrides and the caps say to an action. Asked again as the action is stored."""

from datetime import timedelta

from django.db.models import QuerySet
from django.utils import timezone

from scheduling.models import Action, Cluster, Mode, Outcome, Override, Policy
from scheduling.rules.orphans import MOST_RETURNS_PER_HOUR
from scheduling.rules.words import counted


class Skip(Exception):
    """Ends an attempt. Its message is the reason in the history."""


class Capped(Skip):
    """A cap holds the action back. People are alerted, unless its mode or a pause does too."""


class Withheld(Exception):
    """The action is right, but the cluster's mode does not let us carry it out."""


def check_mode(action: Action, policy: Policy) -> None:
    field = "cleanup_mode" if action.kind in Action.DELETES else "taint_mode"
    mode = Cluster.objects.values_list(field, flat=True).get(pk=action.cluster_id or 0)
    if mode == Mode.OBSERVE or (mode == Mode.MANUAL and action.automatic):
        needed = "enforce" if action.automatic else "manual or enforce"
        raise Withheld(f"Not done: {field} is {mode}. An admin can set it to {needed} under Settings.")
    if policy.paused:
        raise Skip("Writes are paused. An operator can resume them.")


def mode_objection(action: Action) -> str:
    """Why the action would not be sent even if all else allowed it. Empty if it would."""
    try:
        check_mode(action, Policy.current())
    except (Withheld, Skip) as objection:
        return str(objection)
    return ""


def check_delete(action: Action, policy: Policy) -> None:
    same = Cluster.objects.same_as(action.target)
    for override in Override.objects.in_force().filter(cluster__in=same, kind=Override.Kind.PROTECT):
        if override.protects(action.namespace, action.name):
            raise Skip(f"{override.actor} has protected it from cleanup: {override.reason}")
    recent = _sent().filter(cluster__in=same, kind__in=Action.DELETES, sent_at__gt=timezone.now() - timedelta(hours=1))
    sent = list(recent.exclude(pk=action.pk).values_list("kind", "namespace", "name"))
    if sent.count((Action.Kind.DELETE_POD, action.namespace, action.name)) >= MOST_RETURNS_PER_HOUR:
        raise Skip(f"The pod has come back broken {MOST_RETURNS_PER_HOUR} times in an hour, so it is left alone.")
    if len(sent) >= policy.max_deletes_per_hour:
        raise Capped(f"The cap of {counted(policy.max_deletes_per_hour, 'delete')} an hour in this cluster is reached.")


def unsettled(target_id: int) -> QuerySet[Action]:
    """Requests that have gone out, or may have, with no known outcome."""
    return Action.objects.filter(target=target_id, outcome=Outcome.PENDING, sent_at__isnull=False)


def _sent() -> QuerySet[Action]:
    # An unsettled request may have been applied, so it counts.
    return Action.objects.filter(outcome__in=(Outcome.PENDING, Outcome.DONE), sent_at__isnull=False)
