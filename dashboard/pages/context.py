"""The template context of every page: the navigation with its counts, and the fleet-wide banners."""

from collections import Counter
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple

from django.http import HttpRequest

from dashboard.filters import source_of
from dashboard.pages.links import url
from dashboard.pages.navigation import Badge, Section, sections
from dashboard.services.fleet import waiting_pods
from dashboard.services.settings import pauses_in_force
from scheduling.models import Cluster, Event, Finding, Override, Policy, Queue, Reservation, Worker
from scheduling.models.workers import BEHIND_SECONDS
from scheduling.rules.readiness import State
from scheduling.rules.text import pluralize

_ALARMING_STATES = (State.NOT_READY, State.UNKNOWN)


class ClusterSummary(NamedTuple):
    """Every page reads all clusters, and models would take four times as long to build."""

    pk: int
    name: str
    group: str
    judged_state: str
    judged_at: datetime | None
    judged_lately: bool
    observed_at: datetime | None
    seen: bool
    unread: dict[str, str]

    def __str__(self) -> str:
        return self.name


class Console:
    """Each part is read once for a request, and only if the page uses it."""

    def __init__(self, path: str) -> None:
        self.path = path

    @cached_property
    def policy(self) -> Policy:
        return Policy.current()

    @cached_property
    def clusters(self) -> dict[int, ClusterSummary]:
        rows = Cluster.objects.with_freshness(self.policy).values_list(*ClusterSummary._fields)
        return {cluster.pk: cluster for cluster in map(ClusterSummary._make, rows)}

    @cached_property
    def unseen(self) -> set[int]:
        """The clusters whose rows are old."""
        return {pk for pk, cluster in self.clusters.items() if not cluster.seen}

    def unread(self, row: Any) -> str:
        """Why we cannot read the kind that a row comes from, though we may see the rest of its cluster."""
        kind = source_of(row)
        cluster = self.clusters.get(row.cluster_id) if kind else None
        return cluster.unread.get(kind, "") if cluster else ""

    def is_old(self, row: Any) -> bool:
        return (row.pk if isinstance(row, Cluster) else row.cluster_id) in self.unseen or bool(self.unread(row))

    @cached_property
    def _waiting(self) -> dict[int, int]:
        """The pods that wait, for each cluster that counts."""
        return dict(Cluster.objects.counted().order_by().values_list("pk", waiting_pods()))

    @cached_property
    def _fleet(self) -> list[ClusterSummary]:
        return [cluster for pk, cluster in self.clusters.items() if pk in self._waiting]

    @cached_property
    def _states(self) -> Counter[str]:
        return Counter(cluster.judged_state if cluster.judged_lately else State.UNKNOWN for cluster in self._fleet)

    @property
    def worst(self) -> str:
        return next((state for state in State if self._states[state]), State.READY)

    @property
    def trouble(self) -> str:
        """The number of clusters in each alarming state, for the browser tab's title."""
        return ", ".join(
            f"{self._states[state]} {state.replace('_', ' ')}" for state in _ALARMING_STATES if self._states[state]
        )

    @property
    def stopped(self) -> str:
        stale = sum(cluster.judged_at is not None and not cluster.judged_lately for cluster in self._fleet)
        return f"{stale} of {pluralize(len(self._fleet), 'cluster')}" if stale else ""

    @cached_property
    def pauses(self) -> list[Event]:
        return pauses_in_force()

    @cached_property
    def _workers(self) -> list[Worker]:
        return list(Worker.objects.alive().only("name", "problems", "shortage", "poll_delay_seconds"))

    @property
    def problems(self) -> list[str]:
        return Worker.problems_of(self._workers)

    @property
    def shortages(self) -> list[str]:
        return Worker.shortages_of(self._workers)

    @property
    def behind(self) -> int:
        """How many seconds the slowest worker's polls wait, or 0 if all keep up."""
        delay = max((worker.poll_delay_seconds for worker in self._workers), default=0)
        return round(delay) if delay > BEHIND_SECONDS else 0

    @property
    def sections(self) -> list[Section]:
        badges = {
            "fleet": Badge(sum(self._states[state] for state in _ALARMING_STATES), self.worst),
            "pending": Badge(sum(self._waiting.values())),
            "findings": Badge(Finding.objects.count()),
            "overrides": Badge(Override.objects.in_force().count(), "info"),
        }
        return sections(self.path, badges, hidden=() if Queue.objects.exists() else ("queues",))

    @property
    def shows_reservations(self) -> bool:
        return self.path == url("reservations") or Reservation.objects.exists()


def console_of(request: HttpRequest) -> Console:
    if "console" not in vars(request):
        # The pulse refreshes the frame of another page.
        path = request.GET.get("path", "") if request.path == url("pulse") else request.path
        vars(request)["console"] = Console(path)
    return vars(request)["console"]


def console(request: HttpRequest) -> dict[str, Any]:
    signed_in = hasattr(request, "user") and request.user.is_authenticated
    return {"console": console_of(request) if signed_in else None}
