from datetime import datetime
from typing import Self

from django.db import models
from django.db.models import Q, Value
from django.db.models.functions import Coalesce
from django.utils import timezone


class OverrideQuerySet(models.QuerySet["Override"]):
    def in_force(self, now: datetime | None = None) -> Self:
        now = now or timezone.now()
        return self.not_over(now).filter(Q(starts_at=None) | Q(starts_at__lte=now))

    def planned(self, now: datetime | None = None) -> Self:
        return self.filter(ended_at=None, starts_at__gt=now or timezone.now())

    def not_over(self, now: datetime | None = None) -> Self:
        return self.filter(ended_at=None, expires_at__gt=now or timezone.now())

    def begun(self) -> Self:
        """Those that are in force, or once were."""
        return self.filter(Q(starts_at=None) | Q(starts_at__lte=Coalesce("ended_at", Value(timezone.now()))))

    def holds(self) -> Self:
        """The one that decides comes first: where holds overlap, "on" outranks "off"."""
        return self.filter(kind__in=Override.HOLDS).order_by("kind", "-pk")


class Override(models.Model):
    """A person's decision that outranks the rules until it expires. The row stays afterwards."""

    class Kind(models.TextChoices):
        TAINT = "taint", "Hold the taint on"
        UNTAINT = "untaint", "Hold the taint off"
        PROTECT = "protect", "Protect from cleanup"
        SILENCE = "silence", "Silence alerts"

    HOLDS = (Kind.TAINT, Kind.UNTAINT)

    cluster = models.ForeignKey("Cluster", models.PROTECT, related_name="overrides")
    kind = models.TextField(choices=Kind)
    # For `protect`: neither is the cluster, a namespace alone is all of it, a name alone is any object of that name.
    namespace = models.TextField(blank=True)
    name = models.TextField(blank=True)
    reason = models.TextField()
    actor = models.TextField()
    created_at = models.DateTimeField(default=timezone.now)
    starts_at = models.DateTimeField(null=True, blank=True)  # Only if it was planned ahead, or a window placed it.
    expires_at = models.DateTimeField(db_index=True)
    ended_at = models.DateTimeField(null=True, blank=True)  # Only if it was ended early.
    ended_by = models.TextField(blank=True)
    # Whether the rules called for no taint then, so that it comes off in the name of whoever ended the hold.
    ended_while_well = models.BooleanField(default=False, db_default=False)
    window = models.TextField(blank=True, default="", db_default="")  # The name of the one that placed it.
    # Whether the history has its row for each moment.
    start_recorded = models.BooleanField(default=False, db_default=False)
    expiry_recorded = models.BooleanField(default=False, db_default=False)

    objects = OverrideQuerySet.as_manager()

    class Meta:
        ordering = ("-pk",)
        indexes = (
            models.Index(fields=("cluster", "expires_at")),
            models.Index(fields=("starts_at",), condition=Q(expiry_recorded=False, ended_at=None), name="unrecorded"),
        )

    def __str__(self) -> str:
        scope = "/".join(filter(None, (self.namespace, self.name)))
        return f"{self.get_kind_display()} ({scope})" if scope else self.get_kind_display()

    @property
    def active(self) -> bool:
        return self.ended_at is None and self.expires_at > timezone.now() and not self.planned

    @property
    def planned(self) -> bool:
        return self.ended_at is None and self.starts_at is not None and self.starts_at > timezone.now()

    @property
    def cancelled(self) -> bool:
        """Whether it was ended before its start."""
        return bool(self.ended_at and self.starts_at and self.ended_at < self.starts_at)

    def protects(self, namespace: str, name: str) -> bool:
        """A StatefulSet's name covers its pods: `orders` covers `orders-0`."""
        statefulset, _, ordinal = name.rpartition("-")
        names = ("", name, statefulset if ordinal.isdecimal() else name)
        return self.kind == self.Kind.PROTECT and self.namespace in ("", namespace) and self.name in names

    def overlaps(self, other: "Override") -> bool:
        """Whether some object could be in both scopes."""
        same_namespace = "" in (self.namespace, other.namespace) or self.namespace == other.namespace
        named = self.protects(self.namespace, other.name) or other.protects(other.namespace, self.name)
        return same_namespace and (named or not self.name)
