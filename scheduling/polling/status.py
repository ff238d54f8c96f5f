"""Updates a cluster's status: its state, the history of its states, and its taint clock."""

from dataclasses import replace
from datetime import datetime

from msgspec import json

from scheduling.models import Cluster, Policy, StateChange
from scheduling.polling import incidents
from scheduling.rules import taints
from scheduling.rules.readiness import Check, Readiness, State
from scheduling.rules.readiness.base import not_checked

VERDICT_FIELDS = (
    "judged_state",
    "judged_reasons",
    "checks",
    "losses",
    "judged_at",
    "state_since",
    "failing_since",
    "recovering_since",
    "taint_due_since",
)


def follows_gap(cluster: Cluster, policy: Policy, now: datetime) -> bool:
    return not policy.is_fresh(cluster.judged_at, now)


def apply_verdict(cluster: Cluster, readiness: Readiness, policy: Policy, now: datetime) -> bool:
    """Set the cluster's `VERDICT_FIELDS`, for the caller to save. Returns whether its hub may have work to do."""
    after_gap = follows_gap(cluster, policy, now)
    since = incidents.follow(cluster, readiness, policy, now, after_gap=after_gap)
    if after_gap and cluster.judged_at and cluster.judged_state != State.UNKNOWN:
        _enter(cluster, State.UNKNOWN, "Schedwatch was not watching.", cluster.judged_at + policy.stale_after)
    if readiness.state != cluster.judged_state or cluster.state_since is None:
        _enter(cluster, readiness.state, " ".join(readiness.reasons), now)
    if readiness.state is not State.UNKNOWN:
        cluster.state_since = since  # It may have begun before we saw it, or have lasted through a gap.

    before, thresholds = cluster.taint_clock, policy.of(cluster)
    clock = taints.advance(
        before,
        readiness,
        now=now,
        after_gap=after_gap,
        taint_after=thresholds.taint_after,
        untaint_after=thresholds.untaint_after,
    )
    cluster.failing_since, cluster.recovering_since = clock.failing_since, clock.recovering_since
    cluster.taint_due_since = clock.due_since
    cluster.judged_reasons = readiness.reasons
    cluster.checks = json.decode(json.encode([_with_grant(check, cluster) for check in readiness.checks]))
    cluster.losses = list(readiness.losses)
    cluster.judged_at = now
    return clock.due_since != before.due_since


def _with_grant(check: Check, cluster: Cluster) -> Check:
    if not check.needs:
        return check
    off = [each for each in cluster.access.get("features", ()) if each["key"] in check.needs and not each["on"]]
    if off and check.checked:  # What is read only on demand has had no occasion to be refused.
        check = not_checked(check.name, "it needs a right that we do not have.", needs=check.needs)
    return replace(check, grant=" &&\n".join(each["grant"] for each in off))


def _enter(cluster: Cluster, state: State, reason: str, at: datetime) -> None:
    cluster.judged_state, cluster.state_since = state.value, at
    StateChange.record(cluster, state.value, reason, at)
