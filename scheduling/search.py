"""Searches a long history by way of its digests, and keeps those up to date."""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from functools import reduce
from operator import or_
from typing import Any

from django.db import transaction
from django.db.models import Exists, F, OuterRef, Q, QuerySet, Value
from django.db.models.functions import StrIndex

from scheduling.models import Event, Outcome, SearchDigest
from scheduling.models.search import BLOCK, SEARCHED

_BLOCKS_AT_ONCE = 16
_FEW = 5000


def newest_matches(
    rows: QuerySet[Any], matching: QuerySet[Event], text: str, digests: QuerySet[SearchDigest], count: int
) -> list[int]:
    """The highest `count` ids that are in both `rows` and `matching`, the events that contain the text.

    `digests` may leave out those whose events are not in `rows`.
    """
    having = digests.alias(place=StrIndex("text", Value(text.casefold()))).filter(place__gt=0)
    return _walk(rows, matching, having, count)


def newest_of(rows: QuerySet[Any], digests: QuerySet[SearchDigest], count: int) -> list[int]:
    """The highest `count` ids. Left alone, a database would find every row by an index, and sort them all."""
    ids = list(rows.order_by().values_list("pk", flat=True)[: _FEW + 1])
    return sorted(ids, reverse=True)[:count] if len(ids) <= _FEW else _walk(rows, Event.objects.all(), digests, count)


def _walk(rows: QuerySet[Any], matching: QuerySet[Event], having: QuerySet[SearchDigest], count: int) -> list[int]:
    # In this order, a block that is digested between the two queries is still searched.
    runs = list(_undigested())
    runs += [(block, block + 1) for block in set(having.values_list("block", flat=True))]
    runs.sort(reverse=True)
    found: set[int] = set()
    for start in range(0, len(runs), _BLOCKS_AT_ONCE):
        within = reduce(or_, (_within(*run) for run in runs[start : start + _BLOCKS_AT_ONCE]))
        here = rows.filter(pk__in=matching.filter(within).order_by().values("pk"))
        found.update(here.order_by("-pk").values_list("pk", flat=True)[:count])
        if len(found) >= count:
            break
    return sorted(found, reverse=True)[:count]


def update_digests(pruned_before: datetime) -> None:
    """Digest each block that is complete, and drop the digests of those that have been pruned."""
    left = Event.objects.filter(pk__gte=OuterRef("block") * BLOCK, pk__lt=(OuterRef("block") + 1) * BLOCK)
    SearchDigest.objects.filter(last_at__lt=pruned_before).exclude(Exists(left)).delete()
    newest = Event.objects.order_by("-pk").values_list("pk", flat=True).first() or 0
    complete = newest // BLOCK - 1  # An id just before the newest may belong to a transaction that is still open.
    for first, end in list(_undigested()):
        events = Event.objects.filter(_within(first, min(end, complete))).order_by()
        for block in events.values_list(F("pk") / BLOCK, flat=True).distinct():
            _digest(block)


def _undigested() -> Iterator[tuple[int, int]]:
    """Runs of blocks, each as its first and the one after its last."""
    first = 0
    for block in SearchDigest.objects.order_by("block").values_list("block", flat=True).distinct():
        if block > first:
            yield first, block
        first = block + 1
    yield first, 2**62 // BLOCK


def _within(first: int, end: int) -> Q:
    return Q(pk__gte=first * BLOCK, pk__lt=end * BLOCK)


@transaction.atomic
def _digest(block: int) -> None:
    events = Event.objects.filter(_within(block, block + 1)).order_by("pk").select_for_update(no_key=True)
    texts: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    times = []
    for at, category, outcome, summary, *others in events.values_list(
        "at", "category", "outcome", "summary", *(name for name in SEARCHED if name != "summary")
    ):
        if outcome == Outcome.PENDING:
            return  # Its reason is yet to come.
        texts[category, outcome].update([summary], (text for text in others if text not in summary))
        times.append(at)
    SearchDigest.objects.filter(block=block).delete()
    SearchDigest.objects.bulk_create(
        SearchDigest(
            block=block,
            category=category,
            outcome=outcome,
            first_at=min(times),
            last_at=max(times),
            text="\n".join(sorted(each)).casefold(),
        )
        for (category, outcome), each in texts.items()
    )
