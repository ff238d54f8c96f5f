"""Collects the inputs for readiness: the cache, the hubs' reports, and the timers stored in the database."""

from dataclasses import replace
from datetime import datetime
from typing import Any

import msgspec

from scheduling.kube.observation import Observation
from scheduling.models import Cluster, Member, Policy
from scheduling.polling.persist import Derived
from scheduling.polling.status import follows_gap
from scheduling.rules.readiness import Evidence, HubReport, State
from scheduling.rules.timers import LeaseTimer, Timer, Timers, time_leases, time_waiting
from scheduling.simulator.queries.waiting_for_nodes import waiting_pods


class _Timers(msgspec.Struct):
    leases: dict[str, LeaseTimer] = {}
    longest_waiting: dict[
        str, datetime
    ] = {}  # Only the first of two namespaces: the rest are remembered by the worker.
    interrupted: bool = False
    checks: dict[str, Timer] = {}
    notes: dict[str, Any] = {}


def _seen_well_by(cluster: Cluster, policy: Policy, now: datetime) -> str:
    others = Cluster.objects.same_as(cluster).filter(has_context=True).exclude(pk=cluster.pk)
    well = others.filter(judged_state__in=(State.READY, State.DEGRADED), observed_at__gte=policy.fresh_since(now))
    return well.values_list("name", flat=True).first() or ""


def hub_reports(cluster: Cluster, policy: Policy, now: datetime) -> list[HubReport]:
    reports = Member.objects.filter(
        cluster=cluster.duplicate_of_id or cluster.pk, hub__members_read_at__gte=policy.fresh_since(now)
    )
    return [HubReport(*row) for row in reports.values_list("hub__name", "condition", "message")]


def gather(
    cluster: Cluster,
    observation: Observation,
    derived: Derived | None,
    reports: list[HubReport],
    waiting: dict[str, datetime],
    seen_ready: set[str],
    policy: Policy,
    now: datetime,
) -> Evidence:
    """Also moves `waiting` and the cluster's `timers` on."""
    evidence = Evidence(
        blind=observation.problem,
        readyz_failure=observation.probe.readyz_failure if observation.probe else "",
        hub_reports=reports,
        seen_well_by=_seen_well_by(cluster, policy, now) if observation.problem else "",
        is_hub=observation.is_hub,
        members_problem=observation.members_problem,
        unread=observation.unread,
        stalled_after=policy.of(cluster).stalled_after,
    )
    timers = msgspec.convert(cluster.timers, _Timers)
    if derived is None or observation.probe is None:
        cluster.timers = msgspec.to_builtins(msgspec.structs.replace(timers, interrupted=True))
        return evidence

    after_gap = timers.interrupted or follows_gap(cluster, policy, now)
    specs = {lease.name: spec for lease, spec in observation.probe.leases.items() if spec}
    leases = time_leases(timers.leases, specs, read_at=observation.probe.at, after_gap=after_gap)
    if evidence.readyz_failure:
        # The Leases were not read. One that had stopped is still stopped if it then reads the same.
        leases = {name: timer for name, timer in timers.leases.items() if timer.stopped}
    namespaces = {pod.uid: pod.namespace for pod in derived.cluster_usage.unbound if pod.unschedulable}
    since = time_waiting(timers.longest_waiting | waiting, namespaces, now=now, after_gap=after_gap)
    waiting.clear()
    waiting.update(since)
    cluster.timers = msgspec.to_builtins(_Timers(leases, _longest_waiting(since, namespaces)))
    return replace(
        evidence,
        nodes=derived.cluster_usage.snapshot.nodes.values(),
        cluster_usage=derived.cluster_usage,
        timers=Timers(timers.checks, timers.notes, after_gap=after_gap),
        seen_ready=seen_ready,
        waiting=waiting_pods(derived.cluster_usage, since, now),
        leases=observation.probe.leases,
        lease_timers=leases,
    )


def _longest_waiting(since: dict[str, datetime], namespaces: dict[str, str]) -> dict[str, datetime]:
    first_in: dict[str, str] = {}
    for uid in sorted(since, key=since.__getitem__):
        first_in.setdefault(namespaces[uid], uid)
    return {uid: since[uid] for uid in list(first_in.values())[:2]}


def store_timers(cluster: Cluster, timers: Timers) -> None:
    """After the checks have run. None ran while we could not see the cluster, and its timers then stay."""
    if not timers.one_look:
        cluster.timers = cluster.timers | {"checks": msgspec.to_builtins(timers.running), "notes": timers.notes}
