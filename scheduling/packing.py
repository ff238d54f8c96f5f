"""Packs samples into blocks, at every step at once."""

from datetime import UTC, datetime, timedelta
from itertools import groupby

from django.db import transaction
from django.db.models import Min

from scheduling.models import SampleBlock, UsageSample
from scheduling.models.samples import STEPS
from scheduling.rules.series import Point, thin

_UNPACKED_FOR = timedelta(minutes=20)  # The shortest chart shows every poll.
_HOUR = 3600


def pack_samples(now: datetime) -> None:
    """Each cluster's turn comes once an hour, at a time of its own."""
    for cluster_id, oldest in UsageSample.objects.order_by().values_list("cluster").annotate(Min("at")):
        latest = (now - _UNPACKED_FOR).timestamp()
        until = datetime.fromtimestamp(latest - (latest - cluster_id * 600) % _HOUR, UTC)
        if oldest < until:
            _pack(cluster_id, until)


@transaction.atomic
def _pack(cluster_id: int, until: datetime) -> None:
    samples = UsageSample.objects.filter(cluster=cluster_id, at__lt=until)
    points = samples.select_for_update().points()
    for step in STEPS:
        points = thin(points, step)
        add_points(cluster_id, step, points)
    samples.delete()


def add_points(cluster_id: int, step: int, points: list[Point]) -> None:
    """The points must be in order."""
    for start, those in groupby(points, key=lambda point: SampleBlock.start_of(point.at, step)):
        place = {"cluster_id": cluster_id, "step": step, "start": start}
        block = next(iter(SampleBlock.objects.filter(**place)), None) or SampleBlock(**place)
        block.add(those).save()
