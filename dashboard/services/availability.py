"""The share of a time window in which each cluster and each group took work."""

from dataclasses import dataclass
from typing import NamedTuple

from django.db.models import QuerySet

from dashboard.services.time_range import TimeRange
from scheduling.availability import Availability, availability
from scheduling.models import Cluster
from scheduling.models.clusters import is_only_a_hub


class Share(NamedTuple):
    name: str
    group: str
    cluster_id: int | None  # None for a group, or the fleet.
    time: Availability


@dataclass(frozen=True, slots=True)
class Shares:
    """Each list has the worst first. A total adds its clusters' times, and leaves out hubs that have no nodes."""

    total: Availability
    groups: list[Share]
    clusters: list[Share]


def shares(clusters: QuerySet[Cluster], shown: TimeRange) -> Shares:
    times = availability(clusters, shown.start, shown.end)
    total, by_group, rows = Availability(), dict[str, Availability](), []
    columns = ("pk", "name", "group", "node_count", "detected", "removed_at", "duplicate_of")
    for pk, name, group, node_count, detected, removed_at, duplicate_of in clusters.values_list(*columns):
        time = times.get(pk, Availability())
        if (removed_at or duplicate_of) and time.percent is None:
            continue  # It was not in the fleet then.
        rows.append(Share(name, group, pk, time))
        if not is_only_a_hub(node_count, detected):
            total += time
            if group:
                by_group[group] = by_group.get(group, Availability()) + time
    groups = [Share(name, name, None, time) for name, time in by_group.items()]
    return Shares(total, sorted(groups, key=_worst_first), sorted(rows, key=_worst_first))


def _worst_first(share: Share) -> tuple[float, str]:
    return -1 if share.time.percent is None else share.time.percent, share.name
