"""What the alert rules need, read from the database."""

from datetime import datetime
from typing import NamedTuple

import msgspec
from django.db.models import Count, F, OuterRef, Subquery
from django.db.models.functions import Coalesce

from scheduling.installed import RESERVATIONS
from scheduling.models import Action, Cluster, Finding, Outcome, Override, Policy
from scheduling.models.clusters import why_stale
from scheduling.rules.alerts import AlertCondition, AlertKind, ClusterHealth, Leak, is_ending
from scheduling.rules.losses import LOSS_NOTE, Loss
from scheduling.rules.readiness import LOSSES, Check, Problem, State
from scheduling.rules.reasons import Code
from scheduling.rules.text import in_utc, sentence

_ACTION_KINDS: dict[str, AlertKind] = {Outcome.DONE: AlertKind.ACTION_DONE, Outcome.FAILED: AlertKind.ACTION_FAILED}


def silences(now: datetime) -> dict[int, str]:
    """By the id of a cluster's first context, whichever context they were placed on."""
    rows = Override.objects.in_force(now).filter(kind=Override.Kind.SILENCE)
    placed = rows.values_list(Coalesce("cluster__duplicate_of", "cluster"), "actor", "reason")
    return {pk: f"{actor}: {reason}" for pk, actor, reason in placed}


class _Row(NamedTuple):
    """Every round reads all clusters, and models would take twice as long."""

    pk: int
    name: str
    judged_state: str
    judged_reasons: list[str]
    judged_at: datetime | None
    judged_lately: bool
    removed_at: datetime | None
    seen: bool
    checks: list[object]
    unread: dict[str, str]
    remembered: object


def fleet(silenced: dict[int, str]) -> list[ClusterHealth]:
    clusters = Cluster.objects.counted().with_freshness(Policy.current())
    rows = clusters.annotate(remembered=F(f"timers__notes__{LOSS_NOTE}__losses")).values_list(*_Row._fields)
    leaks = _leaks()
    return [_health(each, leaks.get(each.pk), silenced.get(each.pk, "")) for each in map(_Row._make, rows)]


def _health(cluster: _Row, leak: Leak | None, silence: str) -> ClusterHealth:
    losses = msgspec.convert(cluster.remembered or {}, dict[str, Loss]).values()
    checks = msgspec.convert(cluster.checks, list[Check])
    if cluster.judged_lately:
        state, reason = State(cluster.judged_state), " ".join(cluster.judged_reasons)
        code = next((check.code for check in checks if check.state == state), None) or ""
    else:
        state, reason, code = State.UNKNOWN, why_stale(cluster.removed_at, cluster.judged_at), Problem.CANNOT_SEE
    return ClusterHealth(
        id=cluster.pk,
        name=cluster.name,
        state=state,
        reason=reason,
        losses=[check for check in checks if check.code in LOSSES],
        ended_losses={loss.zone: loss.ending for loss in losses if loss.ending},
        leak=leak,
        sees_leaks=RESERVATIONS.kind.name not in cluster.unread and cluster.seen,
        silence=silence,
        code=code,
    )


def _leaks() -> dict[int, Leak]:
    leaking = Finding.objects.filter(kind__in=RESERVATIONS.leak_findings)
    totals = dict(leaking.order_by().values_list("cluster").annotate(Count("pk")))
    if not totals:
        return {}
    oldest = Subquery(leaking.filter(cluster=OuterRef("pk")).values("pk")[:1])
    examples = Finding.objects.filter(pk__in=Cluster.objects.filter(pk__in=totals).values(oldest=oldest))
    return {
        each.cluster_id: Leak(totals[each.cluster_id], each.since, f"{each.subject} {each}: {each.detail}")
        for each in examples
    }


def actions(silenced: dict[int, str]) -> dict[int, AlertCondition | None]:
    """Each settled action that the rules have not seen, with its condition if it is news."""
    unseen = Action.objects.filter(announced=False).exclude(outcome=Outcome.PENDING).order_by("pk")
    return {
        action.pk: _action_condition(action, silenced) for action in unseen.select_related("cluster").defer("manifest")
    }


def _action_condition(action: Action, silenced: dict[int, str]) -> AlertCondition | None:
    kind = AlertKind.CAPPED if action.capped else _ACTION_KINDS.get(action.outcome)
    cluster = action.cluster
    if kind is None or cluster is None:
        return None
    asked = "" if action.automatic else f" Asked for by {action.actor}."
    return AlertCondition(
        kind=kind,
        cluster_id=cluster.pk,
        name=cluster.name,
        reason=f"{action.summary} {action.reason and sentence(action.reason)}{asked}",
        path=f"/history/{action.pk}/",
        # However many deletes wait for it, a cluster has one cap.
        subject="deletes" if action.code == Code.DELETE_CAP else str(action.pk),
        code=action.code,
        silence=silenced.get(cluster.duplicate_of_id or cluster.pk, ""),
    )


def ending_overrides(now: datetime) -> list[AlertCondition]:
    """No silence mutes these: the end of the silence is one of them. A window ends as planned, which is no news."""
    return [
        AlertCondition(
            kind=AlertKind.OVERRIDE_ENDING,
            cluster_id=each.cluster_id,
            name=each.cluster.name,
            reason=f"{each} ends at {in_utc(each.expires_at)}. {each.actor}: {each.reason}",
            path="/overrides/",
            subject=str(each.pk),
        )
        for each in Override.objects.in_force(now).filter(cluster__removed_at=None, window="").select_related("cluster")
        if is_ending(each.starts_at or each.created_at, each.expires_at, now)
    ]
