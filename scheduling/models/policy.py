from dataclasses import dataclass, fields
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any, Protocol

import msgspec
from django.core.validators import MaxValueValidator, MinValueValidator
from django.db import models
from django.utils import timezone

from scheduling.models.fields import FastJSONField
from scheduling.rules.groups import NO_GROUP, Group
from scheduling.rules.readiness import DEFAULT_MIN_READY_PERCENT, DEFAULT_STALLED_AFTER_SECONDS
from scheduling.rules.timers import stale_after

_WEEK_SECONDS = 7 * 24 * 3600


def _number(
    label: str, default: int, least: int, most: int, meaning: str, **options: Any
) -> "models.IntegerField[Any, int]":
    validators = [MinValueValidator(least), MaxValueValidator(most)]
    return models.IntegerField(label, default=default, validators=validators, help_text=meaning, **options)


@dataclass(frozen=True, slots=True)
class Thresholds:
    """The timers and limits that a cluster is judged by. A group may set each of them."""

    min_ready_percent: int
    stalled_after_seconds: int
    taint_after_seconds: int
    untaint_after_seconds: int
    max_tainted_percent: int  # Counts only on a hub.
    cleanup_after_seconds: int
    max_deletes_per_hour: int
    waiting_after_seconds: int

    @property
    def stalled_after(self) -> timedelta:
        return timedelta(seconds=self.stalled_after_seconds)

    @property
    def taint_after(self) -> timedelta:
        return timedelta(seconds=self.taint_after_seconds)

    @property
    def untaint_after(self) -> timedelta:
        return timedelta(seconds=self.untaint_after_seconds)

    @property
    def cleanup_after(self) -> timedelta:
        return timedelta(seconds=self.cleanup_after_seconds)

    @property
    def waiting_after(self) -> timedelta:
        return timedelta(seconds=self.waiting_after_seconds)


THRESHOLD_FIELDS = tuple(each.name for each in fields(Thresholds))


class _InGroup(Protocol):
    @property
    def group(self) -> str: ...


class Policy(models.Model):
    """The fleet's timers and limits, and its groups. Read a cluster's thresholds with `of`, not from the fields."""

    poll_seconds = _number("poll every (seconds)", 15, 1, 3600, "How often each cluster is judged.")
    taint_after_seconds = _number(
        "taint after (seconds)", 180, 0, _WEEK_SECONDS, "A cluster's taint is due once it is not ready for this long."
    )
    untaint_after_seconds = _number(
        "untaint after (seconds)", 120, 0, _WEEK_SECONDS, "It accepts work again once well for this long."
    )
    cleanup_after_seconds = _number(
        "clean up after (seconds)",
        300,
        0,
        _WEEK_SECONDS,
        "An orphan pod is deleted once we have seen it for this long.",
    )
    min_ready_percent = _number(
        "least share of usable nodes (%)",
        DEFAULT_MIN_READY_PERCENT,
        0,
        100,
        "With fewer of its uncordoned nodes usable, a cluster is not ready.",
    )
    stalled_after_seconds = _number(
        "stalled after (seconds)",
        DEFAULT_STALLED_AFTER_SECONDS,
        0,
        _WEEK_SECONDS,
        "Signs that pods are not created, scheduled or started count once they have stood for this long.",
        db_default=DEFAULT_STALLED_AFTER_SECONDS,
    )
    waiting_after_seconds = _number(
        "notice of a wait after (seconds)",
        900,
        0,
        _WEEK_SECONDS,
        "A workload that has waited under Pending for this long raises a notice.",
        db_default=900,
    )
    max_tainted_percent = _number(
        "most members tainted (%)",
        34,
        0,
        100,
        "Automatic taints cover at most this share of a hub's members (at least one), and never the last of them.",
    )
    max_deletes_per_hour = _number(
        "most deletes an hour", 20, 0, 10_000, "For each cluster, manual deletes included. With 0 nothing is deleted."
    )
    usage_retention_days = _number("keep usage for (days)", 35, 1, 3650, "Older points of the charts are pruned.")
    history_retention_days = _number(
        "keep history for (days)", 365, 7, 3650, "Older actions, changes, states and alerts are pruned."
    )
    paused = models.BooleanField(default=False, help_text="Stops every write in the fleet. Watching goes on.")
    # In this row, so that a poll reads the whole policy with one query. Read them through `groups`.
    stored_groups = FastJSONField(default=list, db_default=[], blank=True, editable=False)

    class Meta:
        verbose_name_plural = "policy"

    def __str__(self) -> str:
        return "policy"

    @classmethod
    def current(cls) -> "Policy":
        """The stored policy, or the defaults, unsaved."""
        return next(iter(cls.objects.all()), None) or cls(pk=1)

    @classmethod
    def locked(cls) -> "Policy":
        """In a transaction. Take this lock before any cluster's."""
        return cls.objects.select_for_update().get_or_create(pk=1)[0]

    @cached_property
    def groups(self) -> dict[str, Group]:
        """By name, in the order in which they are matched."""
        return {each.name: each for each in msgspec.convert(self.stored_groups, list[Group])}

    def of(self, cluster: _InGroup) -> Thresholds:
        """The cluster's effective policy."""
        # A policy that was applied since this one was read may have moved the cluster to a new group.
        known = not cluster.group or cluster.group in self.groups
        return (self if known else Policy.current()).for_group(cluster.group)

    def for_group(self, name: str) -> Thresholds:
        given = self.groups.get(name, NO_GROUP).policy
        return Thresholds(*(given.get(field, getattr(self, field)) for field in THRESHOLD_FIELDS))

    @property
    def stale_after(self) -> timedelta:
        return stale_after(self.poll_seconds)

    def fresh_since(self, now: datetime | None = None) -> datetime:
        """The oldest time at which a reading can have been made and still count. For queries."""
        return (now or timezone.now()) - self.stale_after

    def is_fresh(self, at: datetime | None, now: datetime | None = None) -> bool:
        """Whether a reading made at this time still counts. One that was never made does not."""
        return at is not None and at >= self.fresh_since(now)
