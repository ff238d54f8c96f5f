from datetime import datetime

from django.core.exceptions import ValidationError
from django.db import models

from scheduling.models.overrides import Override
from scheduling.rules.cron import Span, current_and_next, explain, next_start, why_bad_cron, why_bad_zone

MAX_WINDOW_MINUTES = 7 * 24 * 60


class Window(models.Model):
    """Overrides that recur. `scheduling.windows` places them."""

    name = models.TextField(unique=True)
    group = models.TextField(blank=True)  # Empty for every cluster.
    cron = models.TextField()
    timezone = models.TextField(default="UTC")
    minutes = models.IntegerField()
    overrides = models.JSONField(default=list, blank=True)  # Of `Override.Kind`.

    class Meta:
        ordering = ("pk",)

    def __str__(self) -> str:
        return self.name

    def clean(self) -> None:
        problems = {
            "cron": why_bad_cron(self.cron),
            "timezone": why_bad_zone(self.timezone),
            "minutes": "" if 1 <= self.minutes <= MAX_WINDOW_MINUTES else "A window lasts from a minute to a week.",
            "overrides": self._why_bad_overrides(),
        }
        if any(problems.values()):
            raise ValidationError({field: problem for field, problem in problems.items() if problem})

    def _why_bad_overrides(self) -> str:
        known = ", ".join(Override.Kind.values)
        if unknown := [kind for kind in self.overrides if kind not in Override.Kind.values]:
            return f'"{unknown[0]}" is not a kind of override. The kinds are {known}.'
        if all(kind in self.overrides for kind in Override.HOLDS):
            return "A window cannot hold the taint both on and off."
        return "" if self.overrides else f"A window needs at least one of these overrides: {known}."

    @property
    def schedule(self) -> str:
        return f"{explain(self.cron)} ({self.timezone})"

    @property
    def effects(self) -> list[str]:
        return [Override.Kind(kind).label for kind in self.overrides]

    def next_start(self, now: datetime) -> datetime | None:
        return next_start(self.cron, self.timezone, now)

    def current_and_next(self, now: datetime) -> tuple[Span, ...]:
        return current_and_next(self.cron, self.timezone, self.minutes, now)
