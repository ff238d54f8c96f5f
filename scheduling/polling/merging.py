"""Moving what belongs to a cluster from one of its rows to another. Call these in a transaction."""

import msgspec
from django.db.models import F, Min, Q
from django.utils import timezone

from scheduling.models import SYSTEM_ACTOR, Action, AlertMemory, Change, Cluster, Event, Member, Override, Policy
from scheduling.rules.alerts import AlertState


def hand_over(old: Cluster, heir: Cluster) -> None:
    """Holds, hub entries and open alerts are kept on the row that stands for the cluster. Modes never move."""
    if old.duplicate_of_id is None:
        _move_troubles(old, heir)
    placed = Override.objects.holds().filter(window="")  # A window places its own on the heir.
    holds = placed.in_force()
    placed.planned().filter(cluster=old).update(cluster=heir)
    if holds.filter(cluster=old).update(cluster=heir):
        for hold in holds.filter(cluster=heir).order_by("-pk")[1:]:
            holds.filter(pk=hold.pk).update(ended_at=timezone.now(), ended_by=SYSTEM_ACTOR)
            reason = "Replaced by a newer hold on the same cluster."
            Change.record(actor=SYSTEM_ACTOR, kind="override", cluster=heir, summary=f"Ended: {hold}.", reason=reason)
    Member.objects.filter(cluster=old).update(cluster=heir)
    Member.objects.filter(chosen_cluster=old).update(chosen_cluster=heir)
    _move_members(old, heir)


def merge(old: Cluster, heir: Cluster) -> None:
    """Give `heir` all that `old` has, and delete `old`."""
    old.duplicate_of = None  # A second context's due taint and alerts must not end with its row.
    hand_over(old, heir)
    old.overrides.update(cluster=heir)
    old.alerts.update(cluster=heir)
    Action.objects.filter(target=old).update(target=heir)
    _move_incidents(old, heir)
    # Two accounts of the same hours would read as a cluster that flaps, so the heir's stands.
    for rows, heirs in (
        (old.events.filter(category=Event.Category.STATE), heir.events.filter(category=Event.Category.STATE)),
        (old.samples.all(), heir.samples.all()),
    ):
        if first := heirs.aggregate(first=Min("at"))["first"]:
            rows.filter(at__gte=first).delete()
    old.events.update(cluster=heir)
    old.samples.update(cluster=heir)
    _move_blocks(old, heir)
    _move_pools(old, heir)
    heir.own_labels, heir.is_new = old.own_labels | heir.own_labels, heir.is_new and old.is_new
    heir.save(update_fields=["own_labels", "is_new"])
    Cluster.objects.filter(pk=old.pk).delete()


def _move_blocks(old: Cluster, heir: Cluster) -> None:
    for block in old.sample_blocks.all():
        if twin := heir.sample_blocks.filter(step=block.step, start=block.start).first():
            known = {point.at for point in twin.points()}
            twin.add(point for point in block.points() if point.at not in known).save()
        else:
            old.sample_blocks.filter(pk=block.pk).update(cluster=heir)


def _move_incidents(old: Cluster, heir: Cluster) -> None:
    """With the gate's answers. As for states, the heir's account stands from when it has one."""
    first = heir.events.filter(category=Event.Category.STATE).aggregate(first=Min("at"))["first"]
    if first:
        old.incidents.filter(began_at__gte=first).delete()
        old.incidents.filter(ended_at=None).update(ended_at=first, end_unseen=True)
    old.incidents.update(cluster=heir)

    own = list(heir.gate_changes.reverse())
    earlier = old.gate_changes.filter(at__lt=own[0].at) if own else old.gate_changes.all()
    if last := earlier.first():
        earlier.update(cluster=heir)
        for change in own:  # Their totals go on from the earlier ones.
            last = last.followed_by(change.accepting_work, change.at)
            last.pk, last.cluster = change.pk, heir
            last.save()


def _move_pools(old: Cluster, heir: Cluster) -> None:
    """Their samples take weeks to collect."""
    for pool in old.pools.all():
        if twin := heir.pools.filter(name=pool.name).first():
            heir.pools.filter(pk=twin.pk).update(samples=pool.samples | twin.samples)
        else:
            old.pools.filter(pk=pool.pk).update(cluster=heir)


def _move_members(old: Cluster, heir: Cluster) -> None:
    listed = {member.key: member for member in heir.members.all()}
    for member in old.members.all():
        if twin := listed.get(member.key):
            twin.chosen_cluster_id = twin.chosen_cluster_id or member.chosen_cluster_id
            twin.chosen_effect = twin.chosen_effect or member.chosen_effect
            twin.save(update_fields=["chosen_cluster", "chosen_effect"])
            member.delete()
    old.members.update(hub=heir)


def _move_troubles(old: Cluster, heir: Cluster) -> None:
    """A due taint and open alerts."""
    if old.taint_due_since:
        # A row that nobody has polled since an outage must not close a cluster that has recovered from it.
        recovered = Q(has_context=True, judged_at__gte=F("recovering_since") + Policy.current().of(heir).untaint_after)
        open_row = Cluster.objects.filter(pk=heir.pk, taint_due_since=None)
        if not open_row.filter(recovered).exists():
            open_row.update(taint_due_since=old.taint_due_since)
        Cluster.objects.filter(pk=old.pk, has_context=False).update(taint_due_since=None)
    row = AlertMemory.locked()
    memory = msgspec.convert(row.memory, AlertState)
    active = dict(memory.active)
    for key, trouble in memory.active.items():
        if trouble.cluster_id == old.pk:
            del active[key]
            new_key = key.replace(f" {old.pk} ", f" {heir.pk} ", 1)
            # If people were paged for both rows, each page still gets its recovery.
            paged = new_key in active and active[new_key].incident
            active[key if paged else new_key] = msgspec.structs.replace(trouble, cluster_id=heir.pk)
    if active != memory.active:
        row.memory = msgspec.to_builtins(msgspec.structs.replace(memory, active=active))
        row.save()
