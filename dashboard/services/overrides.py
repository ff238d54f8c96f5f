"""Placing and ending overrides."""

from datetime import datetime

from django.core.exceptions import ValidationError
from django.db import transaction
from django.utils import timezone

from dashboard.services.limits import DOUBLE_CLICK, check_object_name, is_double_click, require_reason
from dashboard.services.locking import lock_cluster
from scheduling.models import Change, Cluster, Override
from scheduling.rules import taints
from scheduling.rules.readiness import State
from scheduling.rules.reasons import Code
from scheduling.rules.text import in_utc
from scheduling.tasks import poll_soon


def place_override(
    *,
    actor: str,
    cluster: Cluster,
    kind: str,
    reason: str,
    expires_at: datetime,
    starts_at: datetime | None = None,
    namespace: str = "",
    name: str = "",
) -> Override:
    """A start that has passed means now."""
    now = timezone.now()
    starts_at = starts_at if starts_at and starts_at > now else None
    reason = require_reason(reason)
    if expires_at <= now:
        raise ValidationError({"expires_at": "The expiry must be in the future."})
    if starts_at and expires_at <= starts_at:
        raise ValidationError({"expires_at": "The expiry must come after the start."})
    if kind != Override.Kind.PROTECT and (namespace or name):
        raise ValidationError({"namespace" if namespace else "name": f"A {kind} override covers the whole cluster."})
    check_object_name(namespace, name)

    wanted = {"cluster": cluster, "kind": kind, "namespace": namespace, "name": name, "reason": reason, "actor": actor}
    wanted["starts_at"] = starts_at
    with transaction.atomic():
        lock_cluster(cluster)
        cluster.refresh_from_db(fields=["duplicate_of", "has_context", "uid"])  # A poll may have held the lock.
        if kind in Override.HOLDS and (refusal := why_not_hold(cluster)):
            raise ValidationError({"cluster": refusal})
        repeated = Override.objects.not_over(now).filter(**wanted, created_at__gte=now - DOUBLE_CLICK).first()
        if repeated and abs(repeated.expires_at - expires_at) <= now - repeated.created_at + DOUBLE_CLICK / 10:
            return repeated
        for hold in [] if starts_at else replaced_holds(cluster, kind):
            _end(hold, actor, "Replaced by a new hold.")
        override = Override.objects.create(**wanted, expires_at=expires_at)
        planned = f"Planned: {override} from {in_utc(starts_at)}" if starts_at else override
        summary = f"{planned} until {in_utc(expires_at)}."
        Change.record(actor=actor, kind="override", cluster=cluster, summary=summary, reason=reason)
    poll_soon(*Cluster.objects.same_as(cluster))
    return override


def end_override(override: Override, *, actor: str, reason: str = "") -> None:
    """End the override. If it is already over, only record who asked and why."""
    with transaction.atomic():
        lock_cluster(override.cluster)
        ended = _end(override, actor, reason)
        override.refresh_from_db()
        if not ended and override.ended_by != actor:
            how = f"{override.ended_by} had already ended it" if override.ended_at else "it had already expired"
            summary = f"Asked to end {override}, but {how}."
            if not is_double_click(actor=actor, cluster=override.cluster, summary=summary):
                Change.record(
                    actor=actor,
                    kind="override",
                    cluster=override.cluster,
                    summary=summary,
                    reason=reason,
                    code=Code.ALREADY_SO,
                )
    poll_soon(*Cluster.objects.same_as(override.cluster))


def replaced_holds(cluster: Cluster, kind: str) -> list[Override]:
    """What a new hold ends. A window's hold of the same kind stays, since it may last longer."""
    in_force = cluster.overrides.in_force().holds().exclude(window__gt="", kind=kind)
    return list(in_force) if kind in Override.HOLDS else []


def why_not_hold(cluster: Cluster) -> str:
    """Empty unless another row stands for the cluster: its first context, or the one that replaced a removed one."""
    current = Cluster.objects.same_as(cluster).filter(has_context=True, duplicate_of=None)
    first = cluster.duplicate_of or (None if cluster.has_context else current.first())
    return f"This is a second context for {first}: hold the taint there." if first else ""


def _end(override: Override, actor: str, reason: str) -> bool:
    cluster = Cluster.objects.with_status().get(pk=override.cluster_id)
    well = taints.wanted(cluster.taint_clock, State(cluster.state), hold=None) is False
    verb = "Cancelled" if override.planned else "Ended"
    row = Override.objects.not_over().filter(pk=override.pk)
    if ended := row.update(ended_at=timezone.now(), ended_by=actor, ended_while_well=well):
        Change.record(actor=actor, kind="override", cluster=cluster, summary=f"{verb}: {override}.", reason=reason)
    return bool(ended)
