"""What people were told, and whether it reached them. No row holds a channel's URL."""

import re
from typing import Any

from django.core.exceptions import ValidationError
from django.db import models
from django.utils import timezone

from scheduling.models.clusters import Cluster
from scheduling.rules.alerts import NOTICES, RULES, AlertKind
from scheduling.rules.readiness import Problem
from scheduling.rules.text import as_title


class Channel(models.Model):
    """One URL in the workers' environment."""

    class Audience(models.TextChoices):
        """Where an event goes if no route matches it."""

        ALERTS = "alerts"
        NOTICES = "notices"

    audience = models.TextField()  # One of those, or the name that routes know its variable by.
    position = models.IntegerField()  # In its variable, from 1.
    scheme = models.TextField(blank=True)  # Empty for a bad URL, of which any part may be the secret.
    problem = models.TextField(blank=True)  # With the URL itself.
    in_use = models.BooleanField(default=True)

    class Meta:
        ordering = ("audience", "position")
        constraints = (models.UniqueConstraint(fields=("audience", "position"), name="one_row_a_channel"),)

    def __str__(self) -> str:
        return self.name

    @property
    def name(self) -> str:
        return f"{self.audience} {self.position} ({self.scheme or 'bad URL'})"

    @property
    def variable(self) -> str:
        if self.audience in self.Audience.values:
            return f"SCHEDWATCH_{self.audience.removesuffix('s').upper()}_URLS"
        return f"SCHEDWATCH_CHANNEL_{self.audience.upper()}"


class Route(models.Model):
    """Sends some events to named channels instead of the usual ones."""

    group = models.TextField(blank=True)  # Empty for every cluster.
    kinds = models.JSONField(default=list, blank=True)  # Of `AlertKind`. Empty for every kind.
    channels = models.JSONField(default=list, blank=True)

    class Meta:
        ordering = ("pk",)

    def __str__(self) -> str:
        kinds = ", ".join(self.kinds) or "everything"
        return f"{kinds} of {self.group or 'any cluster'} to {', '.join(self.channels)}"

    def clean(self) -> None:
        problems = {}
        if unknown := [kind for kind in self.kinds if kind not in RULES]:
            follows = " A recovery goes where its alert went." * (unknown[0] == AlertKind.RECOVERED)
            problems["kinds"] = f'"{unknown[0]}" cannot be routed.{follows} The kinds are {", ".join(RULES)}.'
        if not self.channels:
            problems["channels"] = "A route needs a channel, or what it matches would be sent nowhere."
        if problems:
            raise ValidationError(problems)


class Alert(models.Model):
    at = models.DateTimeField(default=timezone.now, db_index=True)
    kind = models.TextField(choices=[(kind.value, as_title(kind)) for kind in AlertKind])
    cluster = models.ForeignKey(Cluster, models.CASCADE, null=True, blank=True, related_name="alerts")
    code = models.TextField(blank=True, default="", db_default="")  # The cause, where its kind has several.
    title = models.TextField()
    reason = models.TextField()
    path = models.TextField(blank=True)  # Of the page that says more. Empty for the alert's own.
    incident = models.TextField()  # An alert and its recovery share it.
    silence = models.TextField(blank=True)  # Who silenced it and why. It then has no deliveries.

    class Meta:
        ordering = ("-pk",)

    def __str__(self) -> str:
        return self.title

    @property
    def audience(self) -> str:
        """Where it goes if no route matches it."""
        return Channel.Audience.NOTICES if self.kind in NOTICES else Channel.Audience.ALERTS

    @property
    def page(self) -> str:
        return self.path or f"/alerts/?id={self.pk}"


class Delivery(models.Model):
    class Status(models.TextChoices):
        WAITING = "waiting"
        SENDING = "sending"
        SENT = "sent"
        FAILED = "failed"  # For good: a test, or a channel that is gone.

    OPEN = (Status.WAITING, Status.SENDING)

    alert = models.ForeignKey(Alert, models.CASCADE, related_name="deliveries", db_index=False)
    channel = models.ForeignKey(Channel, models.PROTECT, related_name="deliveries", db_index=False)
    channel_name = models.TextField()  # As it was at the last try: another URL may take the position.
    status = models.TextField(choices=Status, default=Status.WAITING)
    tries = models.IntegerField(default=0)
    next_try_at = models.DateTimeField(default=timezone.now)  # While sending, when the claim runs out.
    tried_at = models.DateTimeField(null=True, blank=True)
    sent_at = models.DateTimeField(null=True, blank=True)
    error = models.TextField(blank=True)  # Of the last try, in our own words.

    class Meta:
        ordering = ("pk",)
        indexes = (models.Index(fields=("channel", "status")), models.Index(fields=("channel", "tried_at")))
        constraints = (models.UniqueConstraint(fields=("alert", "channel"), name="one_delivery_a_channel"),)

    def __str__(self) -> str:
        return f"{self.alert_id} to {self.channel_name}"

    @property
    def outcome(self) -> str:
        """In the words of an action's outcome. One that will be tried again has failed so far."""
        return "done" if self.status == self.Status.SENT else "failed" if self.error else "pending"


class AlertMemory(models.Model):
    """The row with the rules' timers. Locking it makes rounds take turns."""

    # Its id. Each format has its own row, since older workers go on using theirs during a rolling upgrade.
    FORMAT = 2

    memory = models.JSONField(default=dict)  # A `rules.alerts.AlertState`.

    def __str__(self) -> str:
        return "alert memory"

    @classmethod
    def locked(cls) -> "AlertMemory":
        return cls.objects.select_for_update().get_or_create(pk=cls.FORMAT, defaults={"memory": cls._inherited})[0]

    @classmethod
    def _inherited(cls) -> dict[str, Any]:
        """What 0.1.0 remembers. No migration can copy it, since its workers go on paging after that."""
        memory = cls.objects.filter(pk=1).values_list("memory", flat=True).first() or {}
        return memory | {"troubles": {_with_code(key): alert for key, alert in memory.get("troubles", {}).items()}}


def _with_code(key: str) -> str:
    """0.1.0 knew a loss by its sentence."""
    kind, cluster_id, sentence = key.split(" ", 2)
    if kind != AlertKind.LOSS:
        return key
    zone = re.fullmatch(r"Every node in zone (.+) is not Ready or under pressure\.", sentence)
    return f"{kind} {cluster_id} {Problem.ZONE_LOST} {zone[1]}" if zone else f"{kind} {cluster_id} {Problem.GPUS_LOST} "
