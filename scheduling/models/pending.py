"""The workloads that wait, and those that lately did."""

from functools import cached_property

import msgspec
from django.db import models

from scheduling.installed import PENDING_SOURCES
from scheduling.models.clusters import Cluster
from scheduling.models.fields import FastJSONField
from scheduling.simulator import results


class WaitingManager(models.Manager["PendingGroup"]):
    def get_queryset(self) -> models.QuerySet["PendingGroup"]:
        return super().get_queryset().filter(ended_at=None)


class PendingGroup(models.Model):
    """Pods of one workload that wait for one cause. The row outlasts the wait, and so does the workload's page."""

    # Without a constraint, so that a release that does not know this table can still delete a cluster.
    cluster = models.ForeignKey(
        Cluster, models.CASCADE, related_name="pending_groups", db_index=False, db_constraint=False
    )
    key = models.TextField()
    namespace = models.TextField()
    name = models.TextField()
    workload = models.TextField()  # Its name, or the oldest pod's where equal pods have no controller.
    stage = models.TextField(default=results.Stage.NOT_SCHEDULED.value)
    cause = models.TextField()
    queue = models.TextField(blank=True, default="", db_default="")
    sentence = models.TextField()
    count = models.IntegerField()
    oldest = models.DateTimeField()
    explanation = FastJSONField()  # The whole `simulator.results.PendingGroup`. Empty once the wait has ended.
    search_text = models.TextField(blank=True)  # The workload and every pod, as `namespace/name`. Lists defer it.
    ended_at = models.DateTimeField(null=True, blank=True)
    progress = models.TextField(blank=True)  # What became of the workload: a `Progress`. Empty while any of it waits.
    progress_at = models.DateTimeField(null=True, blank=True)

    objects = WaitingManager()
    with_ended = models.Manager["PendingGroup"]()

    class Meta:
        db_table = "scheduling_pending"
        ordering = ("-count", "pk")
        constraints = (models.UniqueConstraint(fields=("cluster", "stage", "key"), name="one_row_a_wait"),)
        indexes = (models.Index(fields=("cluster",), condition=models.Q(ended_at=None), name="still_waiting"),)

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"

    @cached_property
    def why(self) -> results.PendingGroup:
        """Only while it waits."""
        return msgspec.convert(self.explanation, results.PendingGroup)

    @property
    def unread_source(self) -> str:
        """The key in its cluster's `unread` that makes this row old. Empty if there is none."""
        return next((name for name in PENDING_SOURCES.get(self.stage, ()) if name in self.cluster.unread), "")
