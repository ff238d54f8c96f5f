"""What is wrong with single objects."""

from datetime import datetime

from django.db import models
from django.utils import timezone

from scheduling.installed import finding_kind_choices
from scheduling.models.clusters import Cluster
from scheduling.models.policy import Policy


class Finding(models.Model):
    """Something that is wrong now. The row goes when the trouble does."""

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="findings", db_index=False)
    group = models.TextField()  # Findings of one group need the same kinds to be fresh.
    kind = models.TextField(choices=finding_kind_choices)
    subject = models.TextField()  # "pod", "reservation", "node", "member" and so on.
    namespace = models.TextField(blank=True)
    name = models.TextField()
    uid = models.TextField(blank=True)
    detail = models.TextField()
    since = models.DateTimeField(default=timezone.now)
    deletable = models.BooleanField(default=False)  # Pods by cleanup or on request; reservations only on request.
    protected = models.BooleanField(default=False)  # By its annotation.
    held_back = models.TextField(blank=True)  # Why the last try to delete it did not.
    objections = models.JSONField(null=True, blank=True)  # From the gate's last live checks. Null before the first.

    class Meta:
        db_table = "scheduling_open_finding"  # 0.1.0 keeps the plain name, as its pages fail on a newer kind.
        ordering = ("since", "pk")
        constraints = (
            models.UniqueConstraint(
                fields=("cluster", "group", "kind", "subject", "namespace", "name", "uid"),
                name="one_row_an_open_finding",
            ),
        )

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    def cleanup_due_at(self, policy: Policy) -> datetime | None:
        """Only time in which we could see both pods and claims counts."""
        watched_since = self.cluster.claims_watched_since
        return max(self.since, watched_since) + policy.of(self.cluster).cleanup_after if watched_since else None
