"""What the background refresh works out for a cluster. Its tables are its own, so it locks no row of a poll."""

import msgspec
from django.db import models

from scheduling.models.clusters import Cluster
from scheduling.models.fields import FastJSONField
from scheduling.rules.headroom import History


class Pool(models.Model):
    """A pool's usage, and the fields of `rules.headroom.Headroom`."""

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="pools", db_index=False)
    name = models.TextField(blank=True)
    selector = models.TextField(blank=True)
    node_count = models.IntegerField(default=0)
    allocatable = FastJSONField(default=dict)
    used = FastJSONField(default=dict)
    reserved = FastJSONField(default=dict)
    free = FastJSONField(default=dict)
    headroom_percent = models.FloatField(null=True, blank=True)
    scarcest = models.TextField(blank=True)
    days_until_full = models.IntegerField(null=True, blank=True)
    trend = models.TextField(blank=True)
    warning_code = models.TextField(blank=True)
    warning = models.TextField(blank=True)
    samples = FastJSONField(default=dict)  # A `History`. Lists defer it.

    class Meta:
        ordering = ("cluster_id", "name")
        constraints = (models.UniqueConstraint(fields=("cluster", "name"), name="one_row_a_pool"),)

    def __str__(self) -> str:
        return self.name or "Nodes in no pool"

    @property
    def history(self) -> History:
        return msgspec.convert(self.samples, History)


class Survival(models.Model):
    """The standing answers. Read them through `with_survival`, which knows when they are too old."""

    cluster = models.OneToOneField(Cluster, models.CASCADE, primary_key=True, related_name="survival")
    as_of = models.DateTimeField()
    ready_node_count = models.IntegerField()
    node_loss = models.BooleanField(null=True)
    zone_loss = models.BooleanField(null=True)
    # Each is a `simulator.what_if.results.Standing`.
    node_details = FastJSONField()
    zone_details = FastJSONField()

    def __str__(self) -> str:
        return f"standing answers at {self.as_of}"
