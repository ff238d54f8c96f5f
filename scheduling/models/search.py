"""What lets a search skip most of a long history, on SQLite and PostgreSQL alike and with no extension."""

from collections.abc import Iterable

from django.db import models

SEARCHED = ("name", "namespace", "summary", "reason", "actor")
BLOCK = 500  # Events, by their ids.


class SearchDigest(models.Model):
    """Each different text that a block of events has, once. A block with no digest is always searched."""

    block = models.BigIntegerField(db_index=True)  # Its events have the ids from `block * BLOCK` on.
    category = models.TextField()
    outcome = models.TextField(blank=True)
    first_at = models.DateTimeField()
    last_at = models.DateTimeField()
    text = models.TextField()  # In lower case.

    def __str__(self) -> str:
        return f"digest of block {self.block}"

    @classmethod
    def drop(cls, event_ids: Iterable[int]) -> None:
        """Call it after changing the text of events that are not pending. Pruning digests them again."""
        cls.objects.filter(block__in={pk // BLOCK for pk in event_ids}).delete()
