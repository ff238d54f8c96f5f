"""One history for actions, changes of settings and changes of state, so that it reads as one timeline."""

from datetime import datetime

from django.db import models
from django.utils import timezone

from scheduling.models.clusters import Cluster
from scheduling.rules.action_kinds import ACTION_KINDS, ActionKind
from scheduling.rules.reasons import Outcome

SYSTEM_ACTOR = "schedwatch"
PAUSES = ("pause", "resume")  # Kinds of change that name no cluster, and concern them all.


class Event(models.Model):
    class Category(models.TextChoices):
        ACTION = "action"
        CHANGE = "change"
        STATE = "state"

    at = models.DateTimeField(default=timezone.now)
    category = models.TextField(choices=Category)
    kind = models.TextField()  # A key of `ACTION_KINDS`, what was changed, or the new state.
    cluster = models.ForeignKey(Cluster, models.PROTECT, null=True, blank=True, related_name="events", db_index=False)
    actor = models.TextField(default=SYSTEM_ACTOR)  # A name, so that it outlives the user.
    namespace = models.TextField(blank=True)
    name = models.TextField(blank=True)
    summary = models.TextField(blank=True)  # What happened, in a sentence.
    reason = models.TextField(blank=True)  # Why. For an action that was not done, why not.
    outcome = models.TextField(choices=[(each.value, each.capitalize()) for each in Outcome], blank=True)
    code = models.TextField(blank=True, default="", db_default="")  # `reason` for programs: a `rules.reasons.Code`.

    class Meta:
        ordering = ("-at", "-pk")
        indexes = (
            models.Index(fields=("at",)),
            models.Index(fields=("category", "at")),
            models.Index(fields=("cluster", "at")),
            models.Index(fields=("cluster", "kind", "at")),
            models.Index(fields=("outcome", "at")),
        )

    def __str__(self) -> str:
        return self.summary


class Action(Event):
    """A write to a cluster: made, about to be, or held back. Only the gate changes one."""

    target = models.ForeignKey(Cluster, models.PROTECT, related_name="+")  # Gets the request: for a taint, the hub.
    flavor = models.TextField(blank=True)  # Of that hub.
    uid = models.TextField(blank=True)
    motive = models.TextField()  # The rule's or the person's reason for asking.
    cause = models.TextField(blank=True, db_index=True)  # Names a standing cause, whose repeats share a row.
    tries = models.IntegerField(default=1)
    sent_at = models.DateTimeField(null=True, blank=True)  # Set just before the request.
    manifest = models.JSONField(null=True, blank=True)  # Of a deleted object, without anything that may be secret.
    capped = models.BooleanField(default=False)  # Held back only by a cap, or as a hub's last untainted member.
    announced = models.BooleanField(default=False)  # Whether the alert rules have seen its last try. They set it.

    class Meta:
        ordering = ("-at", "-pk")
        indexes = (models.Index(fields=("announced",), condition=models.Q(announced=False), name="unannounced"),)

    @property
    def automatic(self) -> bool:
        return self.actor == SYSTEM_ACTOR

    @property
    def action_kind(self) -> ActionKind:
        return ACTION_KINDS[self.kind]


class Change(Event):
    """A change of policy, mode, override, link or user."""

    class Meta:
        proxy = True

    @classmethod
    def record(
        cls,
        *,
        actor: str,
        kind: str,
        summary: str,
        subject: str = "",
        reason: str = "",
        cluster: Cluster | None = None,
        code: str = "",
    ) -> Event:
        return Event.objects.create(
            category=Event.Category.CHANGE,
            actor=actor,
            kind=kind,
            name=subject,
            summary=summary,
            reason=reason,
            cluster=cluster,
            code=code,
        )


class StateChange(Event):
    """A cluster entered the state in `kind`."""

    class Meta:
        proxy = True

    @classmethod
    def record(cls, cluster: Cluster, state: str, reason: str, at: datetime) -> Event:
        summary = f"Became {state.replace('_', ' ')}."
        return Event.objects.create(
            category=Event.Category.STATE, cluster=cluster, kind=state, summary=summary, reason=reason, at=at
        )
