"""Metrics, read from the database at each scrape, so that every web server gives the same ones.

Each cluster has every series at all times: an alert must not end because its series went away.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime, timedelta
from functools import partial
from itertools import product
from typing import Any

from django.db.models import Count, Min, QuerySet, Sum
from django.utils import timezone
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from dashboard.health.queues import queue_metrics
from dashboard.services.fleet import stranded_of
from scheduling.installed import FINDING_KINDS
from scheduling.models import Cluster, Event, Finding, Outcome, Override, PendingGroup, Policy, Worker
from scheduling.rules.action_kinds import ACTION_KINDS
from scheduling.rules.readiness import State
from scheduling.rules.usage_fields import headline
from scheduling.simulator.results import CAUSES_BY_STAGE, Stage

_ANSWERS = {"yes": True, "no": False, "unknown": None}
_RESOURCES = {"cpu": ("cpu_cores", 1000), "memory": ("memory_bytes", 1), "gpus": ("gpus", 1)}
_PARTS = ("allocatable", "used", "reserved", "free")


class FleetCollector(Collector):
    """For one scrape."""

    def __init__(self) -> None:
        self.policy = Policy.current()
        # Those that left the kubeconfig stay: a lost mount looks just the same.
        clusters = Cluster.objects.filter(duplicate_of=None).with_status(self.policy).with_survival(self.policy)
        self.clusters = list(clusters.defer("access", "checks", "timers"))
        self.now = timezone.now()

    def collect(self) -> Iterator[Metric]:
        for family in (
            self._service,
            self._health,
            self._capacity,
            self._latency,
            self._trouble,
            self._waiting,
            self._polls,
        ):
            yield from family()
        yield from queue_metrics({cluster.pk: cluster.name for cluster in self.clusters}, self.now)

    def _service(self) -> Iterator[Metric]:
        last_poll = max(filter(None, (cluster.judged_at for cluster in self.clusters)), default=None)
        for name, meaning, value in (
            ("workers", "Workers whose heartbeat is current.", Worker.objects.alive().count()),
            ("paused", "1 while every write is paused.", self.policy.paused),
            ("last_poll_age_seconds", "Time since any cluster was judged. +Inf if never.", self._age(last_poll)),
            ("stale_after_seconds", "The age at which data is stale.", self.policy.stale_after.total_seconds()),
        ):
            yield GaugeMetricFamily(f"schedwatch_{name}", meaning, value)

    def _health(self) -> Iterator[Metric]:
        yield self._gauge(
            "state", "1 for the state that it is in.", lambda cluster, state: cluster.state == state, state=list(State)
        )
        yield self._answer("accepting_work", "1 for the answer that pipelines get.")
        yield self._answer("survives_node_loss", "1 for whether its pods would run again after losing any one node.")
        yield self._answer("survives_zone_loss", "1 for whether its pods would run again after losing any one zone.")
        yield self._gauge("tainted", "1 while a hub carries our taint for it.", lambda cluster: cluster.tainted)
        yield self._gauge("only_a_hub", "1 for a hub without nodes.", lambda cluster: cluster.is_only_a_hub)
        yield self._gauge(
            "removed",
            "1 once it has left the kubeconfig and its hub.",
            lambda cluster: bool(cluster.removed_at and cluster.stale),
        )

    def _capacity(self) -> Iterator[Metric]:
        yield self._gauge("nodes", "Nodes.", lambda cluster: cluster.node_count)
        yield self._gauge("ready_nodes", "Nodes that are Ready.", lambda cluster: cluster.ready_node_count)
        yield from map(self._amounts, _RESOURCES)
        yield self._gauge("missing_gpus", "GPUs that have vanished.", lambda cluster: cluster.missing_gpus)
        yield self._gauge(
            "stranded_gpus", "GPUs that are free but unusable.", lambda cluster: stranded_of(cluster).stranded_gpus
        )
        yield self._gpu_models()

    def _gpu_models(self) -> Metric:
        meaning = "The last good figures; usable is 0 while we cannot see it."
        labels = ["cluster", "model", "form", "part"]
        gauge = GaugeMetricFamily("schedwatch_cluster_gpus_by_model", meaning, labels=labels)
        for cluster in self.clusters:
            for each, part in product(stranded_of(cluster).gpu_models, ("allocatable", "used", "usable", "stranded")):
                counts = part != "usable" or cluster.is_seen(self.policy)
                gauge.add_metric([cluster.name, each.model, each.form.value, part], getattr(each, part) * counts)
        return gauge

    def _amounts(self, resource: str) -> Metric:
        name, unit = _RESOURCES[resource]

        def amount(cluster: Cluster, part: str) -> float:
            counts = part != "free" or cluster.is_seen(self.policy)
            return headline(getattr(cluster, part))[resource] / unit if counts else 0

        return self._gauge(name, "The last good figures; free is 0 while we cannot see it.", amount, part=_PARTS)

    def _latency(self) -> Iterator[Metric]:
        def seconds(field: str, cluster: Cluster, statistic: str) -> float:
            latency = getattr(cluster, field) if cluster.is_seen(self.policy) else None
            return float(latency[f"{statistic}_seconds"]) if latency else math.nan

        for field, stage in (("time_to_schedule", "creation to binding"), ("time_to_start", "binding to running")):
            meaning = f"From {stage}, of the last hour's pods. NaN if there were none, or we cannot see it."
            yield self._gauge(f"{field}_seconds", meaning, partial(seconds, field), statistic=("median", "p95"))

    def _trouble(self) -> Iterator[Metric]:
        yield self._gauge("pending_pods", "Pods that have no node yet.", lambda cluster: cluster.pending_pods)
        yield self._counts("findings", "Open findings.", Finding.objects.all(), kind=FINDING_KINDS)
        yield self._counts("overrides", "Overrides in force.", Override.objects.in_force(), kind=Override.Kind.values)
        # Not a counter: pruning the history would make one fall.
        recent = Event.objects.filter(category=Event.Category.ACTION, at__gte=self.now - timedelta(hours=1))
        yield self._counts(
            "actions_last_hour", "Actions of the last hour.", recent, kind=list(ACTION_KINDS), outcome=list(Outcome)
        )

    def _waiting(self) -> Iterator[Metric]:
        groups = PendingGroup.objects.order_by()
        by_cause = groups.values_list("cluster", "stage", "cause").annotate(Sum("count"))
        counts = {row[:-1]: row[-1] for row in by_cause}
        pods = GaugeMetricFamily(
            "schedwatch_cluster_waiting_pods", "Pods that wait at any stage.", labels=["cluster", "stage", "cause"]
        )
        for cluster, stage in product(self.clusters, Stage):
            for cause in CAUSES_BY_STAGE[stage]:
                pods.add_metric([cluster.name, stage.value, cause.value], counts.get((cluster.pk, stage, cause), 0))
        yield pods
        oldest = {row[:-1]: row[-1] for row in groups.values_list("cluster", "stage").annotate(Min("oldest"))}
        yield self._gauge(
            "oldest_wait_seconds",
            "The longest wait at a stage. 0 if nothing waits there.",
            lambda cluster, stage: self._age(oldest.get((cluster.pk, stage), self.now)),
            stage=list(Stage),
        )

    def _polls(self) -> Iterator[Metric]:
        yield self._gauge(
            "poll_age_seconds", "Time since it was judged. +Inf if never.", lambda cluster: self._age(cluster.judged_at)
        )
        yield self._gauge(
            "data_age_seconds",
            "Time since a poll could see it. +Inf if never.",
            lambda each: self._age(each.observed_at),
        )
        yield self._gauge("poll_cpu_seconds", "CPU time of its last poll.", lambda cluster: cluster.poll_cpu_seconds)
        for field, meaning in (
            ("changes_seen", "Changes received from its watches."),
            ("changes_dropped", "Changes that were dropped because they cannot affect scheduling."),
        ):
            counter = CounterMetricFamily(f"schedwatch_cluster_{field}", meaning, labels=["cluster"])
            for cluster in self.clusters:
                counter.add_metric([cluster.name], getattr(cluster, field))
            yield counter

    def _gauge(self, name: str, meaning: str, read: Callable[..., float], **labels: Sequence[str]) -> Metric:
        """A series for each cluster and each mix of the labels' values, which `read` is given."""
        gauge = GaugeMetricFamily(f"schedwatch_cluster_{name}", meaning, labels=["cluster", *labels])
        for cluster, values in product(self.clusters, product(*labels.values())):
            gauge.add_metric([cluster.name, *map(str, values)], read(cluster, *values))
        return gauge

    def _answer(self, field: str, meaning: str) -> Metric:
        return self._gauge(
            field, meaning, lambda cluster, answer: getattr(cluster, field) is _ANSWERS[answer], answer=list(_ANSWERS)
        )

    def _counts(self, name: str, meaning: str, rows: QuerySet[Any], **labels: Sequence[str]) -> Metric:
        grouped = rows.order_by().values_list("cluster", *labels).annotate(Count("pk"))
        counts: Mapping[Any, int] = Counter({row[:-1]: row[-1] for row in grouped})
        return self._gauge(name, meaning, lambda cluster, *values: counts[cluster.pk, *values], **labels)

    def _age(self, moment: datetime | None) -> float:
        return max(0, (self.now - moment).total_seconds()) if moment else math.inf
