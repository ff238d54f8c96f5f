"""One poll of one cluster."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from functools import partial

import msgspec
from django.db import transaction
from django.utils import timezone

from scheduling import gate
from scheduling.gate.preview import preview_taints
from scheduling.groups import assign_groups, contexts_of, hub_and_members, is_out_of_step
from scheduling.installed import FINDING_RULES, TAINT_CHECKS
from scheduling.integrations.hubs.findings import stale_taint
from scheduling.kinds.common.snapshot import Snapshot
from scheduling.kinds.member import Member
from scheduling.kinds.persistent_volume_claim import CLAIMS
from scheduling.kube.observation import Observation
from scheduling.models import Cluster, NotOwner, Policy
from scheduling.polling import identity, members, readiness_inputs
from scheduling.polling.persist import ClusterWriter, Derived
from scheduling.polling.related_rows import RelatedRows, related_rows
from scheduling.polling.session import ClusterSession
from scheduling.polling.status import apply_verdict, follows_gap
from scheduling.rules.findings.base import Finding, find
from scheduling.rules.findings.not_starting_pods import not_starting_pods
from scheduling.rules.readiness import judge

_COLUMNS = [field.attname for field in Cluster._meta.concrete_fields]
_UNIDENTIFIED = "its context has a new server, which is not ready, so we cannot tell whether it is the same cluster"


@dataclass(frozen=True, slots=True)
class PollResult:
    hub_has_work: bool = False  # The cluster's hubs should be polled now.
    # Checks and writes that are due. They send requests, and take as long as the cluster does.
    gate_work: Callable[[], None] | None = None


def run_poll(session: ClusterSession) -> PollResult:
    """Judge the cached cluster and store the result. Sends no request. Raises NotOwner after a takeover."""
    if session.cache.loading and session.context == session.cache.client.context:
        return PollResult()  # Before any query: at a start, most polls find this.
    began = time.thread_time()
    policy = Policy.current()
    observation = _observe(session, policy)
    if observation is None:
        return PollResult()
    derived = None
    if observation.snapshot:
        derived = session.derived = Derived.of(session.cluster_id, observation.snapshot, session.derived)
    now = timezone.now()
    found = find(FINDING_RULES, derived.finding_inputs, now) if derived else {}

    kept, session.writer = session.writer, None  # It is kept again only if the transaction commits.
    with _editing(session) as cluster:
        writer = kept or ClusterWriter(session.cluster_id)  # Under the lock, since a merge may delete the row.
        related = related_rows(cluster)
        _store_derived(cluster, writer, derived, policy, now)
        found["members"], unconfirmed = _store_hub(cluster, observation, related, policy, now)
        for group, each in found.items():
            writer.store_findings(group, each)
        # A hub may list itself, and then has only just stored that.
        on_hub = related.is_member or bool(observation.members)
        reports = readiness_inputs.hub_reports(cluster, policy, now) if on_hub else []
        facts = readiness_inputs.gather(
            cluster, observation, derived, reports, session.waiting, writer.seen_ready, policy, now
        )
        readiness = judge(facts, min_ready_percent=policy.of(cluster).min_ready_percent, now=now)
        readiness_inputs.store_timers(cluster, facts.timers)
        if derived:
            writer.store_missing_gpus(cluster)
            writer.store_findings("starting", not_starting_pods(derived.cluster_usage, readiness.not_starting))
            marked = derived.cluster_usage.with_not_starting(readiness.not_starting)
            if marked is not derived.cluster_usage:
                derived = session.derived = Derived.from_usage(marked, derived)
                _store_derived(cluster, writer, derived, policy, now)
        hub_has_work = apply_verdict(cluster, readiness, policy, now)
        writer.store_access(cluster, session.cache.access)
        _store_upkeep(cluster, session, observation, began)
        if derived and derived.pending is None:
            cluster.unread = cluster.unread | {"pending": "explaining them raised an error, which is in the log"}
    session.writer = writer

    # Before the gate acts, since a member's new labels may lower its modes.
    if related.has_members or observation.members:
        assign_groups(hub_and_members(cluster))
    elif is_out_of_step(cluster, policy, on_hub=related.is_member):
        assign_groups(contexts_of(cluster.duplicate_of_id or cluster.pk))

    deletable = any(finding.deletable for group in found.values() for finding in group or ())
    if deletable or cluster.access_asked_at or related.has_members or observation.members or related.has_open_actions:
        return PollResult(hub_has_work, partial(_run_gate, session, cluster, policy, observation.snapshot, unconfirmed))
    return PollResult(hub_has_work)


def _run_gate(
    session: ClusterSession, cluster: Cluster, policy: Policy, snapshot: Snapshot | None, unconfirmed: list[Member]
) -> None:
    if asked := cluster.access_asked_at:
        access = msgspec.to_builtins(session.cache.review_access())
        Cluster.objects.filter(pk=cluster.pk, access_asked_at=asked).update(access=access, access_asked_at=None)
    if unconfirmed:
        gate.confirm_taints(session.gate, cluster, unconfirmed)
    gate.carry_out_due(session.gate, cluster, policy, snapshot)


def _store_hub(
    cluster: Cluster, observation: Observation, related: RelatedRows, policy: Policy, now: datetime
) -> tuple[list[Finding] | None, list[Member]]:
    """Returns the findings about its members, and the members whose taints are left for the gate to confirm."""
    seen = [] if cluster.duplicate_of_id else observation.members
    if seen and observation.probe and observation.probe.readyz_failure:
        seen = None  # What the cache holds may be old, and no write would get through.
    if not seen and not related.has_members:
        return [], []
    found, unconfirmed = members.store_members(cluster, seen, policy, now, can_confirm=bool(seen))
    if found is None:
        return None, []
    rows = list(cluster.members.only("flavor", "namespace", "name", "tainted", "subgroup_subscriptions", "hub"))
    for row in rows:
        if check := TAINT_CHECKS.get(row.flavor):
            at_risk = check.at_risk((observation.of(check.kind) or {}).values(), row.namespace, row.name)
            if at_risk != row.subgroup_subscriptions:
                cluster.members.filter(pk=row.pk).update(subgroup_subscriptions=at_risk)
    if any(row.tainted for row in rows):
        for each in preview_taints([cluster.pk], policy).values():
            if each.stale and (of := each.member.cluster):
                found.append(stale_taint(each.member.namespace, each.member.name, of.name, of.taint_mode))
    return found, unconfirmed


@contextmanager
def _editing(session: ClusterSession) -> Iterator[Cluster]:
    """The cluster's row, locked in a transaction if we still own it. What changed is saved at the end."""
    with transaction.atomic():
        cluster = Cluster.objects.locked_for(session.owner, session.cluster_id)
        before = {column: getattr(cluster, column) for column in _COLUMNS}
        yield cluster
        cluster.save(update_fields=[column for column in _COLUMNS if getattr(cluster, column) != before[column]])


def _observe(session: ClusterSession, policy: Policy) -> Observation | None:
    """None while a new cache loads: the last verdict then stands, until it is stale."""
    stored = Cluster.objects.filter(pk=session.cluster_id).values_list("uid", "server", "reread_asked_at")
    if (row := next(iter(stored.order_by()), None)) is None:
        raise NotOwner  # It was merged into the row of the cluster that it leads to.
    uid, server, reread_asked_at = row
    if reread_asked_at != session.reread_asked_at or session.context != session.cache.client.context:
        session.reread_asked_at = reread_asked_at
        session.reread(policy.poll_seconds)
    session.cache.set_poll_seconds(policy.poll_seconds)
    if session.cache.loading:
        return None
    observation = session.cache.observe()
    if observation.probe is None:
        return observation
    discovery, new_server = observation.probe.discovery, session.cache.client.context.server
    if not discovery.complete:
        # A failing /readyz at a new address may be another cluster's, and must not taint this one's member.
        return observation if server in ("", new_server) else Observation(_UNIDENTIFIED)
    if (discovery.uid or uid, new_server) != (uid, server):
        identity.confirm_identity(session.cluster_id, session.owner, discovery.uid, new_server)
    return observation


def _store_derived(
    cluster: Cluster, writer: ClusterWriter, derived: Derived | None, policy: Policy, now: datetime
) -> None:
    if derived is None or derived.cluster_usage.snapshot.of(CLAIMS) is None:
        cluster.claims_watched_since = None
    elif cluster.claims_watched_since is None or follows_gap(cluster, policy, now):
        cluster.claims_watched_since = now
    if derived:
        writer.store(derived)
        for name, value in derived.totals.items():
            setattr(cluster, name, value)
        writer.store_latency(cluster, derived.cluster_usage, now)
        writer.sampler.sample(cluster, derived.counts, now)
        cluster.observed_at = now


def _store_upkeep(cluster: Cluster, session: ClusterSession, observation: Observation, began: float) -> None:
    if observation.probe and observation.probe.discovery.complete:
        cluster.detected, cluster.unread = observation.detected, observation.unread
    (seen, dropped), (seen_before, dropped_before) = session.cache.changes, session.changes_stored
    cluster.changes_seen += max(0, seen - seen_before)
    cluster.changes_dropped += max(0, dropped - dropped_before)
    session.changes_stored = seen, dropped
    cluster.poll_cpu_seconds = time.thread_time() - began
