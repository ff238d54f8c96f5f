from collections.abc import Iterable
from typing import Self

from django.db import models
from django.utils import timezone

BEHIND_SECONDS = 5  # A worker whose polls wait longer than this is behind.


class WorkerQuerySet(models.QuerySet["Worker"]):
    def alive(self) -> Self:
        return self.filter(expires_at__gt=timezone.now())


class Worker(models.Model):
    """A worker's heartbeat, with the contexts that its kubeconfigs offer."""

    name = models.TextField(primary_key=True)
    expires_at = models.DateTimeField()
    contexts = models.JSONField(default=list)
    problems = models.JSONField(default=list)  # With its kubeconfig files, in sentences.
    poll_delay_seconds = models.FloatField(default=0, db_default=0)  # How long its last poll waited in the queue.
    shortage = models.TextField(blank=True, default="", db_default="")  # Of open files, memory or threads.

    objects = WorkerQuerySet.as_manager()

    def __str__(self) -> str:
        return self.name

    @staticmethod
    def problems_of(workers: Iterable["Worker"]) -> list[str]:
        return sorted({problem for worker in workers for problem in worker.problems})

    @staticmethod
    def shortages_of(workers: Iterable["Worker"]) -> list[str]:
        return [f"Worker {each.name}: {each.shortage}." for each in workers if each.shortage]


class PeriodicTask(models.Model):
    """When a fleet-wide task was last sent, so that two beats send it once."""

    name = models.TextField(primary_key=True)
    sent_at = models.DateTimeField()

    class Meta:
        db_table = "scheduling_chore"  # As in 0.1.0, whose pods still run during an upgrade.

    def __str__(self) -> str:
        return self.name
