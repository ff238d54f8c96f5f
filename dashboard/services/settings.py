"""Changing the policy, modes and labels. Each change goes into the history."""

from collections.abc import Iterable, Mapping
from typing import Any

from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Q
from django.utils import timezone
from django.utils.text import capfirst

from dashboard.services.changes import assign, summarize
from dashboard.services.limits import is_double_click
from dashboard.services.locking import lock_cluster
from scheduling.groups import assign_groups, contexts_of, lock_clusters
from scheduling.manifests.validation.names import LABEL_KEY, LABEL_VALUE
from scheduling.models import Change, Cluster, Event, Member, Mode, Policy
from scheduling.rules.groups import NO_GROUP, Group, Source, format_labels, source_when_set
from scheduling.rules.reasons import Code
from scheduling.tasks import poll_soon
from scheduling.windows import plan_windows

FOLLOW_GROUP = "group"  # In place of a mode: whatever the cluster's group gives, or else observe.
MODE_CHOICES = [*Mode.values, FOLLOW_GROUP]
MAX_LABELS = 50


def change_policy(changes: Mapping[str, Any], *, actor: str, reason: str = "") -> Policy:
    """Store and record the changes. The caller checks the role: operators may change `paused`, admins the rest."""
    with transaction.atomic():
        policy = Policy.locked()
        before = assign(policy, changes)
        policy.full_clean()
        policy.save()
        kind = "pause" if policy.paused else "resume"
        if "paused" in before:
            record_pause(policy.paused, actor=actor, reason=reason)
        elif changes.keys() == {"paused"} and not is_double_click(actor=actor, kind=kind, reason=reason):
            summary = f"Asked to {kind} writes, which were {'already' if policy.paused else 'not'} paused."
            Change.record(actor=actor, kind=kind, summary=summary, reason=reason, code=Code.ALREADY_SO)
        if numbers := {field: old for field, old in before.items() if field != "paused"}:
            Change.record(actor=actor, kind="policy", summary=summarize(policy, numbers), reason=reason)
    if before:
        poll_soon(*Cluster.objects.only("pk"))
    return policy


def record_pause(paused: bool, *, actor: str, reason: str) -> None:
    kind, summary = ("pause", "Paused every write.") if paused else ("resume", "Resumed writes.")
    Change.record(actor=actor, kind=kind, summary=summary, reason=reason)


def pauses_in_force() -> list[Event]:
    """Everyone who has paused writes since they last ran, first to last."""
    pauses = Event.objects.filter(category=Event.Category.CHANGE, kind="pause")
    first = pauses.exclude(code=Code.ALREADY_SO).first()
    return list(pauses.filter(pk__gte=first.pk).order_by("pk")) if first else []


def change_modes(clusters: Iterable[Cluster], modes: Mapping[str, str], *, actor: str, reason: str = "") -> bool:
    """`modes` may have `taint_mode` and `cleanup_mode`. Returns whether anything changed."""
    clusters = list(clusters)
    changed = store_modes(clusters, modes, actor=actor, reason=reason)
    review_access([each.pk for each in clusters])
    poll_soon(*clusters)
    return changed


def review_access(ids: list[int]) -> None:
    """People grant a right and then set the mode that needs it, so the last review of our rights may well be old."""
    hubs = Member.objects.filter(cluster__in=ids).values("hub")
    concerned = Cluster.objects.filter(Q(pk__in=ids) | Q(pk__in=hubs)).exclude(owner="")
    for pk in concerned.values_list("pk", flat=True):  # One at a time, so that no two locks are held at once.
        Cluster.objects.filter(pk=pk).update(access_asked_at=timezone.now())


def store_modes(clusters: Iterable[Cluster], modes: Mapping[str, str], *, actor: str, reason: str) -> bool:
    """Store the modes without notifying the workers. This is for commands, which never use the broker."""
    for field, mode in modes.items():
        if mode not in MODE_CHOICES:
            raise ValidationError({field: f"Choose one of {', '.join(MODE_CHOICES)}."})
    changed = False
    with transaction.atomic():
        groups = Policy.locked().groups
        # With `no_key`, the gate can still store an action that refers to a locked row. Else the two could deadlock.
        rows = Cluster.objects.select_for_update(no_key=True).filter(pk__in=[each.pk for each in clusters])
        for cluster in rows.order_by("pk"):
            if summary := _set_modes(cluster, modes, groups.get(cluster.group, NO_GROUP)):
                changed = True
                Change.record(actor=actor, kind="mode", cluster=cluster, summary=summary, reason=reason)
    return changed


def _set_modes(cluster: Cluster, modes: Mapping[str, str], group: Group) -> str:
    """Returns what changed, in a sentence."""
    said = []
    for field, chosen in modes.items():
        given = group.modes.get(field)
        mode = (given or Mode.OBSERVE) if chosen == FOLLOW_GROUP else chosen
        source = source_when_set(mode, given)
        if mode != getattr(cluster, field):
            said.append(f"{field} from {getattr(cluster, field)} to {mode}")
        elif given and source is not cluster.source_of(field):
            said.append(f"{field} stays {mode}, as {'its own mode' if source is Source.CLUSTER else 'its group says'}")
        cluster.set_mode(field, mode, source)
    if cluster.notice and not said:
        said.append("Confirmed its modes as they are")
    cluster.notice, cluster.is_new = "", False
    cluster.save(update_fields=[*modes, "mode_sources", "notice", "is_new"])
    return f"{', '.join(said)}." if said else ""


def change_labels(cluster: Cluster, labels: Mapping[str, str], *, actor: str, reason: str = "") -> bool:
    """Replace the labels that admins have added. Returns whether anything changed. No mode rises by it."""
    if len(labels) > MAX_LABELS:
        raise ValidationError({"own_labels": f"Give at most {MAX_LABELS} labels."})
    for key, value in labels.items():
        if problem := LABEL_KEY.problem(key) or LABEL_VALUE.problem(value):
            raise ValidationError({"own_labels": capfirst(problem)})
    with transaction.atomic():
        Policy.locked()
        contexts = contexts_of(cluster.duplicate_of_id or cluster.pk)
        lock_clusters(contexts)
        lock_cluster(cluster)
        cluster.refresh_from_db(fields=["own_labels", "group"])
        if cluster.own_labels == labels:
            return False
        old, new = (format_labels(each) or "none" for each in (cluster.own_labels, labels))
        Change.record(
            actor=actor, kind="labels", cluster=cluster, summary=f"Own labels from {old} to {new}.", reason=reason
        )
        Cluster.objects.filter(pk=cluster.pk).update(own_labels=labels, is_new=False)
        assign_groups(contexts, admin=actor)
        if Cluster.objects.get(pk=cluster.pk).group != cluster.group:
            plan_windows(timezone.now(), contexts, released=[cluster.duplicate_of_id or cluster.pk])
    poll_soon(cluster)
    return True
