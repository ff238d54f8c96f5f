"""Which real cluster a context leads to.

A cluster keeps its row, so all that points at the row follows the cluster. It is the name that moves between rows.
A row that changes its name loses its owner too, so that no poll through the old context can store anything in it.
"""

from collections.abc import Collection
from itertools import chain, count

from django.db import transaction
from django.db.models import Count, Q, TextField, Value
from django.db.models.functions import Concat
from django.utils import timezone

from scheduling import gate
from scheduling.models import (
    SYSTEM_ACTOR,
    Action,
    Change,
    Cluster,
    Mode,
    NotOwner,
    Outcome,
    Override,
    SearchDigest,
    StateChange,
)
from scheduling.polling.merging import hand_over, merge
from scheduling.rules.groups import MODE_FIELDS
from scheduling.rules.readiness import State
from scheduling.rules.reasons import Code
from scheduling.rules.text import first_few


def confirm_identity(cluster_id: int, owner: str, uid: str, server: str) -> None:
    """Store the uid and server that we see now. Raises NotOwner if they give the context's name to another row."""
    known = Cluster.objects.filter(pk=cluster_id).values_list("uid", flat=True).first() or ""
    with transaction.atomic():
        rows = lock_rows(Q(pk=cluster_id), {known, uid})
        cluster = next((row for row in rows if (row.pk, row.owner) == (cluster_id, owner)), None)
        if cluster is None:
            raise NotOwner
        alone = len(rows) == 1 and not cluster.duplicate_of_id  # As nearly every new cluster is.
        if (uid != cluster.uid) if uid and cluster.uid else cluster.server not in ("", server):
            _replace(cluster, uid, server)
            alone = False
        else:
            if uid and not cluster.uid:
                cluster.uid, cluster.duplicate_of = uid, None if alone else _standing_for(uid)
            cluster.server = server
            cluster.save(update_fields=["uid", "server", "duplicate_of"])
            if not alone:
                regroup(uid)
    # Another worker may have found a second context for it at the same moment.
    if not alone or Cluster.objects.filter(uid=uid).count() > 1:
        regroup(uid)
    if not Cluster.objects.filter(pk=cluster_id, owner=owner).exists():
        raise NotOwner


def lock_rows(rows: Q, uids: Collection[str]) -> list[Cluster]:
    """With every row of these clusters, and always in one order, so that two workers do not deadlock."""
    wanted = Cluster.objects.filter(rows | Q(uid__in=[uid for uid in uids if uid]))
    return list(wanted.select_for_update(no_key=True).order_by("pk"))


@transaction.atomic
def regroup(uid: str) -> None:
    """Leave a cluster one row for each of its contexts. The oldest stands for it in totals, on hubs and as a hub."""
    rows = lock_rows(Q(pk=None), [uid])
    live, dead = [row for row in rows if row.has_context], [row for row in rows if not row.has_context]
    if live and dead and all(row.duplicate_of_id for row in live):
        _take_context(dead[0], live[0])
        regroup(uid)
        return
    if not rows:
        return
    first = (live or dead)[0]
    for row in rows:
        original = first.pk if row.has_context and row != first else None
        if row.duplicate_of_id != original:
            Cluster.objects.filter(pk=row.pk).update(duplicate_of=original)
        if live and not row.has_context:
            absorb(row, first, f"{row} was another name for this cluster.")
        elif row != first:
            hand_over(row, first)


def point_out_duplicates() -> None:
    """For rows that an earlier release, or a worker that crashed between two steps, has left apart."""
    uids = Cluster.objects.exclude(uid="").order_by().values("uid").annotate(rows=Count("pk")).filter(rows__gt=1)
    for uid in uids.values_list("uid", flat=True):
        regroup(uid)


def absorb(old: Cluster, heir: Cluster, why: str) -> None:
    """Merge a row whose modes end with it. Its changes of mode must not read as the heir's."""
    old.events.filter(kind="mode").update(summary=Concat(Value(f"For {old}: "), "summary", output_field=TextField()))
    SearchDigest.drop(old.events.filter(kind="mode").values_list("pk", flat=True))
    merge(old, heir)
    _record(heir, f"Merged with {old}.", f"{why} {_what_it_keeps(heir)}")


def detach(cluster: Cluster, why: str) -> None:
    """Leave the row without a context. Call `regroup` and then `mark_removed` in the same transaction."""
    Cluster.objects.filter(pk=cluster.pk).update(
        has_context=False, owner="", duplicate_of=None, members_read_at=None, claims_watched_since=None
    )
    left_open = Action.objects.filter(target=cluster, outcome=Outcome.PENDING)
    left_open.filter(sent_at=None).update(outcome=Outcome.SKIPPED, code=Code.CONTEXT_REMOVED, reason=f"{why}.")
    gate.abandon(left_open, why)


def mark_removed(cluster_id: int, why: str) -> None:
    """Unless the cluster has turned out to have another context."""
    cluster = Cluster.objects.filter(pk=cluster_id, has_context=False).first()
    if cluster is None:
        return
    if tainted := [str(member) for member in cluster.members.filter(tainted=True)]:
        why += f" Our taint stays on {first_few(tainted)} until a context leads to this hub, or a person removes it."
    _mark_gone(cluster, why)
    members = Cluster.objects.filter(pk__in=cluster.members.values("cluster"))
    for member in members.exclude(pk__in=Cluster.objects.counted()).exclude(pk=cluster.pk):
        _mark_gone(member, f"No context leads to its hub, {cluster}, any more.")


def fall_back_to_observe(cluster: Cluster, notice: str, fields: tuple[str, ...] = MODE_FIELDS) -> None:
    cluster.notice = notice
    for field in fields:
        cluster.set_mode(field, Mode.OBSERVE)
    cluster.save(update_fields=["notice", "mode_sources", *fields])
    Change.record(actor=SYSTEM_ACTOR, kind="mode", cluster=cluster, summary="Fell back to observe.", reason=notice)


def _standing_for(uid: str) -> Cluster | None:
    return Cluster.objects.filter(uid=uid, duplicate_of=None).order_by("-has_context", "pk").first() if uid else None


def _replace(old: Cluster, uid: str, server: str) -> None:
    """The context leads to another cluster than `old`, or may."""
    name, certain = old.name, bool(uid and old.uid)
    how = "the uid of kube-system changed" if certain else "its server changed, and we cannot compare uids"
    why = f"The context {name} now leads to a different cluster ({how})"
    # Their taints would go to a hub that nobody chose.
    members = Cluster.objects.filter(memberships__hub=old).exclude(taint_mode=Mode.OBSERVE).exclude(pk=old.pk)
    for member in members.distinct():
        fall_back_to_observe(member, f"Its hub {name} is now a different cluster.", ("taint_mode",))

    old.name = _former_name(name)
    old.save(update_fields=["name"])
    detach(old, why)
    _record(old, f"Renamed from {name} to {old}.", f"{why}. {_what_it_keeps(old)}")
    new = Cluster.objects.create(name=name, server=server, uid=uid, duplicate_of=_standing_for(uid))
    if not certain:  # It may be the same cluster, so what holds us back applies to both.
        protections = Q(kind=Override.Kind.PROTECT, cluster__in=Cluster.objects.same_as(old))
        for override in Override.objects.not_over().filter(protections | Q(kind=Override.Kind.TAINT, cluster=old)):
            override.pk, override.cluster = None, new
            override.save()
    regroup(old.uid)
    mark_removed(old.pk, f"{why}.")
    stays = f"Overrides, hub links and history stayed with the old one, then called {_standing_for(old.uid) or old}."
    copied = "" if certain else " Its protections and a taint that was held on were copied here."
    fall_back_to_observe(new, f"{why}, so its modes went back to observe. {stays}{copied}")
    regroup(uid)


def _former_name(name: str) -> str:
    dated = f"{name} (until {timezone.now():%Y-%m-%d})"
    candidates = chain([dated], (f"{dated} ({number})" for number in count(2)))
    return next(each for each in candidates if not Cluster.objects.filter(name=each).exists())


def _take_context(cluster: Cluster, context: Cluster) -> None:
    """`cluster` has no context, and `context` is the row of one that leads to it."""
    merge(context, cluster)
    # Permission to act was given for a context's credentials too, so it does not pass to another context.
    modes = {field: getattr(context, field) for field in MODE_FIELDS}
    notice = context.notice
    if any(getattr(cluster, field) != mode for field, mode in modes.items()):
        summary = ", ".join(f"{field} from {getattr(cluster, field)} to {mode}" for field, mode in modes.items())
        notice = notice or f"It has the modes of the context {context} now. Modes do not pass between contexts."
        Change.record(actor=SYSTEM_ACTOR, kind="mode", cluster=cluster, summary=f"{summary}.", reason=notice)
    taken = {"name": context.name, "server": context.server, "notice": notice, **modes}
    taken |= {"mode_sources": context.mode_sources, "is_new": False}
    Cluster.objects.filter(pk=cluster.pk).update(has_context=True, removed_at=None, duplicate_of=None, **taken)
    why = f"The context {context} leads to this cluster (the uid of kube-system is the same)."
    _record(cluster, f"Renamed from {cluster} to {context}.", f"{why} {_what_it_keeps(cluster)}")


def _what_it_keeps(cluster: Cluster) -> str:
    overrides = first_few({str(each) for each in cluster.overrides.in_force()}, 10)
    return "Overrides, hub links and history follow the cluster." + (f" In force: {overrides}." if overrides else "")


def _record(cluster: Cluster, summary: str, reason: str) -> None:
    Change.record(actor=SYSTEM_ACTOR, kind="context", cluster=cluster, summary=summary, reason=reason)


def _mark_gone(cluster: Cluster, reason: str) -> None:
    now = timezone.now()
    StateChange.record(cluster, State.UNKNOWN, reason, now)
    gone = {"removed_at": now, "judged_at": None, "judged_state": State.UNKNOWN, "state_since": now}
    Cluster.objects.filter(pk=cluster.pk).update(**gone)
