"""The usage of each node and namespace at the last good poll. Cpu is in millicores."""

from django.db import models

from scheduling.models.clusters import Cluster
from scheduling.models.fields import FastJSONField


class Node(models.Model):
    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="nodes", db_index=False)
    name = models.TextField()
    ready = models.BooleanField(default=False)
    cordoned = models.BooleanField(default=False)
    failure = models.TextField(blank=True, default="", db_default="")  # Why it cannot run pods.
    seen_ready_uid = models.TextField(blank=True)  # Its uid once it has been usable: it is then never "starting".
    pressures = FastJSONField(default=list)
    zone = models.TextField(blank=True)
    pool = models.TextField(blank=True)
    hostname = models.TextField(blank=True, default="", db_default="")  # The label, which may differ from its name.
    conditions = FastJSONField(default=dict)
    taints = FastJSONField(default=list)  # As `key=value:Effect`.
    allocatable = FastJSONField(default=dict)
    used = FastJSONField(default=dict)
    reserved = FastJSONField(default=dict)  # The part of `used` that is unclaimed reservations.
    free = FastJSONField(default=dict)
    # Used over allocatable, for sorting and heat maps. Null where the node has none.
    cpu_percent = models.FloatField(null=True, blank=True)
    memory_percent = models.FloatField(null=True, blank=True)
    gpus_percent = models.FloatField(null=True, blank=True)
    missing_gpus = models.BigIntegerField(default=0, db_default=0)  # They have left `allocatable`.
    pod_count = models.IntegerField(default=0)
    pods = FastJSONField(default=list)  # From `polling.persist.pod_share`. Large: lists defer it.

    class Meta:
        ordering = ("cluster_id", "name")
        constraints = (models.UniqueConstraint(fields=("cluster", "name"), name="one_row_a_node"),)

    def __str__(self) -> str:
        return self.name

    @property
    def takes_pods(self) -> bool:
        return self.ready and not self.cordoned and not self.failure


class NamespaceUsage(models.Model):
    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="namespaces", db_index=False)
    name = models.TextField()
    pods = models.IntegerField(default=0)
    cpu = models.BigIntegerField(default=0)
    memory = models.BigIntegerField(default=0)
    gpus = models.BigIntegerField(default=0)
    quotas = FastJSONField(null=True, blank=True)  # A list of `QuotaLimit`. Null while they cannot be read.
    quota_percent = models.FloatField(null=True, blank=True)  # How full the fullest of them is.

    class Meta:
        ordering = ("cluster_id", "name")
        constraints = (models.UniqueConstraint(fields=("cluster", "name"), name="one_row_a_namespace"),)

    def __str__(self) -> str:
        return self.name
