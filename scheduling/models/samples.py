"""The figures behind the charts. Polls add samples, and pruning packs them into blocks."""

import zlib
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Self

import msgspec
from django.db import models

from scheduling.models.clusters import Cluster
from scheduling.models.fields import FastJSONField
from scheduling.rules.series import Point, flatten, thin

# The seconds between a chart's points, and the longest span that is drawn at that step. Each divides the next.
STEPS = {
    60: timedelta(hours=5),
    600: timedelta(days=2),
    3600: timedelta(days=12),
    4 * 3600: timedelta(days=50),
    24 * 3600: timedelta.max,
}
MINUTES_KEPT = timedelta(days=15)  # The points of the shortest step, which take most of the space.
POINTS_IN_A_BLOCK = 60
_FIGURES = (
    *("allocatable", "used", "reserved", "free", "nodes"),
    *("pending_pods", "waiting", "time_to_schedule", "time_to_start"),
)
_DECODER = msgspec.json.Decoder(list[Point])


class SampleQuerySet(models.QuerySet["UsageSample"]):
    def points(self) -> list[Point]:
        points = []
        for at, *values in self.values_list("at", *_FIGURES):
            figures = flatten(dict(zip(_FIGURES, values, strict=True)))
            points.append(Point(int(at.timestamp()), figures, figures))
        return points


class UsageSample(models.Model):
    """A cluster's totals while we can see it: once a minute, and at each poll that finds them changed."""

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="samples", db_index=False)
    at = models.DateTimeField()
    step = models.IntegerField(default=60)  # Only 0.1.0 reads it, and a column cannot go while that may still run.
    pending_pods = models.IntegerField()
    # Each has "cpu", "memory" and "gpus".
    allocatable = FastJSONField()
    used = FastJSONField()
    reserved = FastJSONField()
    free = FastJSONField(null=True, blank=True)
    nodes = FastJSONField(null=True, blank=True)  # Of those for workloads: "usable" and "all".
    waiting = FastJSONField(null=True, blank=True)  # Pods, by each stage that could be read.
    # As in `Cluster`.
    time_to_schedule = FastJSONField(null=True, blank=True)
    time_to_start = FastJSONField(null=True, blank=True)

    objects = SampleQuerySet.as_manager()

    class Meta:
        ordering = ("at",)
        indexes = (models.Index(fields=("cluster", "at")),)

    def __str__(self) -> str:
        return f"usage at {self.at}"


class SampleBlock(models.Model):
    """Up to 60 points of one cluster at one of `STEPS`, compressed."""

    cluster = models.ForeignKey(
        Cluster, models.CASCADE, related_name="sample_blocks", db_index=False, db_constraint=False
    )
    step = models.IntegerField()
    start = models.DateTimeField()
    packed = models.BinaryField()

    class Meta:
        constraints = (models.UniqueConstraint(fields=("cluster", "step", "start"), name="one_row_a_block"),)
        indexes = (models.Index(fields=("step", "start")),)

    def __str__(self) -> str:
        return f"usage from {self.start}, every {self.step} s"

    @staticmethod
    def start_of(at: float, step: int) -> datetime:
        return datetime.fromtimestamp(at - at % (step * POINTS_IN_A_BLOCK), UTC)

    def points(self) -> list[Point]:
        start = int(self.start.timestamp())
        stored = _DECODER.decode(zlib.decompress(self.packed)) if self.packed else []
        # Only the highs that differ from the lows are stored.
        return [Point(start + each.at, each.low, {**each.low, **each.high}) for each in stored]

    def add(self, points: Iterable[Point]) -> Self:
        start = int(self.start.timestamp())
        stored = [
            Point(each.at - start, each.low, dict(sorted(each.high.items() - each.low.items())))
            for each in thin([*self.points(), *points], self.step)
        ]
        self.packed = zlib.compress(msgspec.json.encode(stored))
        return self


def step_for(start: datetime, end: datetime, now: datetime) -> int:
    """The shortest step that gives a few hundred points at most, and that is still kept."""
    kept = list(STEPS)[start < now - MINUTES_KEPT :]
    return next(step for step in kept if end - start <= STEPS[step])


def read_points(cluster: Cluster, start: datetime, end: datetime, step: int) -> list[Point]:
    """The points that overlap the time. A step under a minute is that fine only where samples are not packed yet."""
    packed_step = max(step, min(STEPS))
    first = start.timestamp() // packed_step * packed_step
    # The samples first: if they are packed meanwhile, they are read twice rather than not at all.
    points = cluster.samples.filter(at__gte=datetime.fromtimestamp(first, UTC), at__lt=end).points()
    blocks = cluster.sample_blocks.filter(
        step=packed_step, start__gte=SampleBlock.start_of(first, packed_step), start__lt=end
    )
    points += [each for block in blocks for each in block.points() if first <= each.at < end.timestamp()]
    return thin(points, step)
