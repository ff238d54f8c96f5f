"""The batch queues of each cluster."""

from functools import cached_property

import msgspec
from django.db import models

from scheduling.installed import QUEUE_SOURCES
from scheduling.models.clusters import Cluster
from scheduling.models.fields import FastJSONField
from scheduling.rules.queues import Quota


class Queue(models.Model):
    """The fields of `rules.queues.Queue`."""

    # Without a constraint, so that a release that does not know this table can still delete a cluster.
    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="queues", db_index=False, db_constraint=False)
    system = models.TextField()  # The name of its integration.
    name = models.TextField()
    cohort = models.TextField(blank=True)
    state = models.TextField()
    problem = models.TextField(blank=True)
    waiting = models.IntegerField(default=0)
    inadmissible = models.IntegerField(default=0)
    admitted = models.IntegerField(default=0)
    oldest = models.DateTimeField(null=True, blank=True)
    quotas = FastJSONField(default=list)

    class Meta:
        ordering = ("-waiting", "name", "pk")
        constraints = (models.UniqueConstraint(fields=("cluster", "system", "name"), name="one_row_a_queue"),)

    def __str__(self) -> str:
        return self.name

    @cached_property
    def by_flavor(self) -> dict[str, list[Quota]]:
        flavors: dict[str, list[Quota]] = {}
        for quota in msgspec.convert(self.quotas, list[Quota]):
            flavors.setdefault(quota.flavor, []).append(quota)
        return flavors

    @property
    def unread_source(self) -> str:
        """The key in its cluster's `unread` that makes this row old. Empty if there is none."""
        return next((name for name in QUEUE_SOURCES.get(self.system, ()) if name in self.cluster.unread), "")
