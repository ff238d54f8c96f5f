"""Keeps the table of clusters in step with the contexts that workers offer."""

from collections.abc import Collection, Mapping

from django.db import transaction
from django.db.models import Q

from scheduling.groups import assign_groups
from scheduling.kube.config.kubeconfig import Context
from scheduling.models import SYSTEM_ACTOR, Change, Cluster, Mode
from scheduling.polling import identity


def register(ours: Mapping[str, Context], offered: Collection[str], listed: Collection[str]) -> bool:
    """`offered` is by any worker, `listed` the clusters that have a context now. Returns whether anything changed."""
    added = [name for name in ours if name not in listed]
    removed = {name for name in listed if name not in offered}
    if not added and not removed:
        return False
    # All at once, so that two contexts of one cluster that leave together are not merged.
    with transaction.atomic():
        named = Q(name__in=[*added, *removed])
        rows = identity.lock_rows(named, list(Cluster.objects.filter(named).values_list("uid", flat=True)))
        leaving = [row for row in rows if row.has_context and row.name in removed]
        for cluster in leaving:
            identity.detach(cluster, "The cluster's context left the kubeconfig")
        known = {row.name for row in rows}
        new = [Cluster(name=name, server=ours[name].server, is_new=True) for name in added if name not in known]
        Cluster.objects.bulk_create(new, ignore_conflicts=True)  # Another worker may be adding them too.
        for name in added:
            if name in known:
                _bring_back(ours[name])
        for uid in {row.uid for row in rows}:
            identity.regroup(uid)
        for cluster in leaving:
            identity.mark_removed(cluster.pk, "Its context left the kubeconfig.")
    assign_groups()
    return True


def _bring_back(context: Context) -> None:
    cluster, _ = Cluster.objects.get_or_create(name=context.name, defaults={"server": context.server})
    if cluster.has_context:
        return
    # A context that comes back is checked by its uid. A hub's member that gains one may have only its name to go by.
    if cluster.is_stand_in and {cluster.taint_mode, cluster.cleanup_mode} != {Mode.OBSERVE}:
        notice = "A context of this name was added, which may be another cluster, so its modes went back to observe."
        identity.fall_back_to_observe(cluster, notice)
    if not cluster.uid:  # Else its server is stored once the uid is confirmed.
        cluster.server = cluster.server or context.server
    cluster.has_context, cluster.removed_at = True, None
    cluster.save(update_fields=["has_context", "removed_at", "server"])
    Change.record(actor=SYSTEM_ACTOR, kind="context", cluster=cluster, summary="Its context is in the kubeconfig.")
