"""Reservations as of the last good poll. Cpu is in millicores."""

from django.db import models

from scheduling.models.clusters import Cluster
from scheduling.models.fields import FastJSONField


class Reservation(models.Model):
    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="reservations", db_index=False)
    name = models.TextField()
    uid = models.TextField(blank=True)
    phase = models.TextField()
    node = models.TextField(blank=True)
    allocatable = FastJSONField(default=dict)
    requested = FastJSONField(default=dict, db_default={})  # By its template, until it has a node.
    allocated = FastJSONField(default=dict)  # By our count.
    reported = FastJSONField(default=dict)  # By Koordinator's.
    remaining = FastJSONField(default=dict)
    leaked = FastJSONField(default=dict)  # What Koordinator charges beyond what bound pods take.
    idle = models.BooleanField(default=False, db_default=False)  # Whether anything remains.
    leaked_percent = models.FloatField(default=0, db_default=0)
    owners = FastJSONField(default=list)  # As `namespace/name`.
    reported_owners = FastJSONField(default=list)
    expires_at = models.DateTimeField(null=True, blank=True)
    expiry_unknown = models.BooleanField(default=False, db_default=False)  # Its ttl is not a Go duration.
    terminating = models.BooleanField(default=False, db_default=False)
    finalizers = FastJSONField(default=list, db_default=[])

    class Meta:
        ordering = ("cluster_id", "name")
        constraints = (models.UniqueConstraint(fields=("cluster", "name"), name="one_row_a_reservation"),)

    def __str__(self) -> str:
        return self.name
