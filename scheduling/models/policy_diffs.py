from django.db import models

from scheduling.models.history import Event


class PolicyDiff(models.Model):
    """What applying a policy changed. It is too long for a row of the history, and shows on the row's own page."""

    event = models.OneToOneField(Event, models.CASCADE, primary_key=True, related_name="policy_diff")
    text = models.TextField()

    def __str__(self) -> str:
        return self.text
