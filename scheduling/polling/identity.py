"""Which real cluster a context leads to. Permission to act was given for one cluster, not for a name."""

from django.db import transaction
from django.db.models import QuerySet

from scheduling import gate
from scheduling.models import SYSTEM_ACTOR, Action, Change, Cluster, Member, Mode, Outcome, Override

_REPLACED = "The context now leads to a different cluster ({how}), so its modes went back to observe."


def confirm_identity(cluster_id: int, owner: str, uid: str, server: str) -> bool:
    """Store the uid and server that we see now. Returns False if they show that it is another cluster."""
    with transaction.atomic():
        cluster = Cluster.objects.locked_for(owner, cluster_id)
        if uid and cluster.uid:
            how = "the uid of kube-system changed" if uid != cluster.uid else ""
        else:
            how = "its server changed, and we cannot compare uids" if cluster.server not in ("", server) else ""
        if how:
            _start_afresh(cluster, _REPLACED.format(how=how))
        cluster.uid, cluster.server = uid or ("" if how else cluster.uid), server
        cluster.save()
    point_out_duplicates()
    return not how


def fall_back_to_observe(cluster: Cluster, notice: str, fields: tuple[str, ...]) -> None:
    cluster.notice = notice
    for field in fields:
        setattr(cluster, field, Mode.OBSERVE)
    cluster.save(update_fields=["notice", *fields])
    Change.record(actor=SYSTEM_ACTOR, kind="mode", cluster=cluster, summary="Fell back to observe.", reason=notice)


def point_out_duplicates() -> None:
    """Of several contexts for one cluster, the oldest stands for it in totals, on hubs and as a hub."""
    rows = list(Cluster.objects.order_by("pk").values_list("pk", "uid", "has_context", "duplicate_of"))
    first = {uid: pk for pk, uid, has_context, _ in reversed(rows) if uid and has_context}
    heirs = {pk: first[uid] for pk, uid, _, _ in rows if first.get(uid, pk) != pk}
    changed = {pk: new for pk, _, has_context, old in rows if (new := heirs.get(pk) if has_context else None) != old}
    bequeathing = {
        *Member.objects.filter(hub__in=heirs).values_list("hub", flat=True),
        *Member.objects.filter(cluster__in=heirs).values_list("cluster", flat=True),
        *_holds().filter(cluster__in=heirs).values_list("cluster", flat=True),
        *_left_while_due().filter(pk__in=heirs).values_list("pk", flat=True),
    }
    if not changed and not bequeathing:
        return
    with transaction.atomic():
        involved = {*changed, *bequeathing, *(heirs[pk] for pk in bequeathing)}
        list(Cluster.objects.select_for_update(no_key=True).filter(pk__in=involved).order_by("pk").values("pk"))
        for pk, original in changed.items():
            Cluster.objects.filter(pk=pk).update(duplicate_of=original)
        for pk in bequeathing:
            _hand_over(pk, heirs[pk])


def _holds() -> QuerySet[Override]:
    return Override.objects.in_force().filter(kind__in=Override.HOLDS)


def _left_while_due() -> QuerySet[Cluster]:
    return Cluster.objects.filter(has_context=False, taint_due_since__isnull=False)


def _hand_over(old: int, heir: int) -> None:
    """A due taint, holds and hub entries are the cluster's, and follow the context that stands for it. Modes do not."""
    if due_since := _left_while_due().filter(pk=old).values_list("taint_due_since", flat=True).first():
        Cluster.objects.filter(pk=heir, taint_due_since=None).update(taint_due_since=due_since)
        Cluster.objects.filter(pk=old).update(taint_due_since=None)
    _holds().filter(cluster=old).update(cluster=heir)
    Member.objects.filter(cluster=old).update(cluster=heir)
    if not Member.objects.filter(hub=heir).exists():
        Member.objects.filter(hub=old).update(hub=heir)


def _start_afresh(cluster: Cluster, notice: str) -> None:
    fall_back_to_observe(cluster, notice, ("taint_mode", "cleanup_mode"))
    cluster.failing_since = cluster.recovering_since = cluster.taint_due_since = cluster.claims_watched_since = None
    cluster.timers = {}
    # Rows of a kind that cannot be read stay, and these are another cluster's.
    cluster.findings.all().delete()
    cluster.reservations.all().delete()
    left_open = Action.objects.filter(target=cluster, outcome=Outcome.PENDING)
    gate.abandon(left_open, "The context leads to another cluster now")
    # Their taints would go to a hub that nobody chose.
    for member in (
        Cluster.objects.filter(memberships__hub=cluster).exclude(taint_mode=Mode.OBSERVE).exclude(pk=cluster.pk)
    ):
        fall_back_to_observe(member, f"Its hub {cluster} is now a different cluster.", ("taint_mode",))
    Member.objects.filter(hub=cluster).update(chosen_cluster=None, chosen_effect="")
