"""Reservations as of the last good poll. Cpu is in millicores."""

from django.db import models

from scheduling.models.clusters import Cluster


class Reservation(models.Model):
    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="reservations", db_index=False)
    name = models.TextField()
    uid = models.TextField(blank=True)
    phase = models.TextField()
    node = models.TextField(blank=True)
    allocatable = models.JSONField(default=dict)
    requested = models.JSONField(default=dict, db_default={})  # By its template, until it has a node.
    allocated = models.JSONField(default=dict)  # By our count.
    reported = models.JSONField(default=dict)  # By Koordinator's.
    remaining = models.JSONField(default=dict)
    leaked = models.JSONField(default=dict)  # What Koordinator charges beyond what bound pods take.
    idle = models.BooleanField(default=False, db_default=False)  # Whether anything remains.
    leaked_percent = models.FloatField(default=0, db_default=0)
    owners = models.JSONField(default=list)  # As `namespace/name`.
    reported_owners = models.JSONField(default=list)
    expires_at = models.DateTimeField(null=True, blank=True)
    expiry_unknown = models.BooleanField(default=False, db_default=False)  # Its ttl is not a Go duration.
    terminating = models.BooleanField(default=False, db_default=False)
    finalizers = models.JSONField(default=list, db_default=[])

    class Meta:
        ordering = ("cluster_id", "name")
        constraints = (models.UniqueConstraint(fields=("cluster", "name"), name="one_row_a_reservation"),)

    def __str__(self) -> str:
        return self.name
