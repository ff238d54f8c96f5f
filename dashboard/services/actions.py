"""Asking a cluster's owner to delete something, to lift a taint, or to read the cluster again."""

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import F, Q
from django.utils import timezone

from dashboard.services.limits import DOUBLE_CLICK, check_object_name, is_double_click, require_reason
from dashboard.services.locking import lock_cluster
from scheduling import gate
from scheduling.gate.plan import objections_to
from scheduling.models import Action, Change, Cluster, Member, Outcome, Policy
from scheduling.rules.action_kinds import ACTION_KINDS, DELETE_POD, DELETES, UNTAINT
from scheduling.rules.reasons import Code
from scheduling.tasks import poll_soon


def request_delete(
    *,
    actor: str,
    cluster: Cluster,
    kind: str,
    name: str,
    reason: str,
    namespace: str = "",
    uid: str = "",
    warned: bool = True,
) -> Action:
    """Store a pending delete for the gate to decide. Without a uid, it targets the object that we last listed.

    `warned` is false if the person's dialog said nothing of a new revision, whatever the finding says by now.
    """
    reason = require_reason(reason)
    if ACTION_KINDS.get(kind) not in DELETES.values():
        raise ValidationError({"kind": "Only deletes can be asked for. Use an override to hold a taint on or off."})
    is_pod = kind == DELETE_POD.name
    if is_pod != bool(namespace):
        raise ValidationError(
            {"namespace": "Name the pod's namespace." if is_pod else "A reservation has no namespace."}
        )
    if not name:
        raise ValidationError({"name": "Name the object to delete."})
    check_object_name(namespace, name)
    _require_context(cluster)

    wanted = {"cluster": cluster, "kind": kind, "namespace": namespace, "name": name}
    with transaction.atomic():
        lock_cluster(cluster)
        earlier = Action.objects.filter(**wanted, actor=actor, **({"uid": uid} if uid else {}))
        just_now = Q(at__gte=timezone.now() - DOUBLE_CLICK, motive=reason, outcome=Outcome.DONE)
        if repeated := earlier.filter(Q(outcome=Outcome.PENDING) | just_now).first():
            return repeated
        listed = cluster.findings.filter(subject=ACTION_KINDS[kind].subject, namespace=namespace, name=name)
        finding = listed.order_by("-deletable").first()
        action = gate.new_delete(
            cluster, kind, namespace, name, uid or (finding.uid if finding else ""), motive=reason, actor=actor
        )
        if warned and finding and any(each.code is Code.NEW_REVISION for each in objections_to(finding)):
            action.code = Code.NEW_REVISION  # The finding and the dialog have said so.
        action.save()
    poll_soon(cluster)
    return action


def request_lift(member: Member, *, actor: str, reason: str, after_pause: bool = False) -> Action:
    """Take our taint off a member whose cluster does not call for it, whatever its mode. The caller checks the role.

    While writes are paused the action is skipped, unless `after_pause` keeps it pending until they resume.
    """
    reason = require_reason(reason)
    if not member.tainted:
        raise ValidationError({"member": f"Our taint is not on {member}."})
    _require_context(member.hub)
    who = {"target": member.hub, "flavor": member.flavor, "namespace": member.namespace, "name": member.name}
    with transaction.atomic():
        lock_cluster(member.hub)
        action = Action.objects.filter(**who, kind=UNTAINT.name, actor=actor, outcome=Outcome.PENDING, cause="").first()
        if action is None:
            action = gate.new_taint(member, None, motive=reason, actor=actor)
            action.save()
        if after_pause and Policy.current().paused:
            waits = f"{reason} The lift waits until writes are resumed."
            Action.objects.filter(pk=action.pk, outcome=Outcome.PENDING).update(code=Code.PAUSED, reason=waits)
        transaction.on_commit(lambda: poll_soon(member.hub))
    return action


def recalculate(cluster: Cluster, *, actor: str, reason: str = "") -> None:
    """Drop the cache and read the cluster again. It is done once `observed_at` passes `reread_asked_at`."""
    _require_context(cluster)
    now = timezone.now()
    under_way = Q(reread_asked_at__gte=now - DOUBLE_CLICK) & ~Q(observed_at__gt=F("reread_asked_at"))
    with transaction.atomic():
        lock_cluster(cluster)
        started = Cluster.objects.filter(pk=cluster.pk).exclude(under_way).update(reread_asked_at=now)
        if started or not is_double_click(actor=actor, kind="recalculate", cluster=cluster):
            summary = f"Asked to read the cluster again{'' if started else ', which was already under way'}."
            Change.record(
                actor=actor,
                kind="recalculate",
                cluster=cluster,
                summary=summary,
                reason=reason,
                code="" if started else Code.ALREADY_SO,
            )
        cluster.refresh_from_db(fields=["reread_asked_at"])
    poll_soon(cluster)


def _require_context(cluster: Cluster) -> None:
    if not cluster.has_context:
        raise ValidationError({"cluster": f"No kubeconfig context leads to {cluster}, so we cannot reach it."})
