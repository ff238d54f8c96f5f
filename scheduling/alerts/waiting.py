"""The workloads that have waited for too long."""

from collections.abc import Sequence
from datetime import datetime

from django.db.models import Q

from scheduling.installed import PENDING_SOURCES
from scheduling.models import PendingGroup, Policy
from scheduling.rules.alerts import AlertCondition, AlertKind, ClusterHealth
from scheduling.rules.readiness import State
from scheduling.rules.text import in_utc
from scheduling.simulator.results import Cause


def long_waits(fleet: Sequence[ClusterHealth], now: datetime) -> list[AlertCondition]:
    """One sign for each workload, from its oldest group. Rows that may be out of date give none."""
    policy = Policy.current()
    clusters = {each.id: each for each in fleet if each.state is not State.UNKNOWN}
    too_long = Q()
    for name in ("", *policy.groups):
        too_long |= Q(cluster__group=name, oldest__lte=now - policy.for_group(name).waiting_after)
    groups = PendingGroup.objects.filter(too_long, cluster__observed_at__gte=policy.fresh_since(now))
    groups = groups.exclude(cause=Cause.WAITING_FOR_QUOTA)  # That is what a batch queue is for.
    for stage, sources in PENDING_SOURCES.items():
        groups = groups.exclude(stage=stage, cluster__unread__has_any_keys=sources)
    conditions = {}
    columns = ("pk", "cluster", "namespace", "workload", "cause", "sentence", "oldest")
    for pk, cluster_id, namespace, workload, cause, sentence, oldest in groups.order_by("-oldest").values_list(
        *columns
    ):
        if cluster := clusters.get(cluster_id):
            subject = f"{workload} in {namespace}" if namespace else workload
            conditions[cluster_id, subject] = AlertCondition(
                kind=AlertKind.WAITING,
                cluster_id=cluster_id,
                name=cluster.name,
                reason=f"{subject} has waited since {in_utc(oldest)}. {sentence}",
                path=f"/pending/{pk}/",
                subject=subject,
                silence=cluster.silence,
                code=cause,
            )
    return list(conditions.values())
