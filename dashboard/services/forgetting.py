"""Deleting what we have stored about a cluster that has left the fleet."""

import msgspec
from django.core.exceptions import ValidationError
from django.db import transaction
from django.db.models import Q, QuerySet

from scheduling.models import AlertMemory, Change, Cluster, Event, Member
from scheduling.rules.alerts import RULES, WELL_AFTER, AlertState
from scheduling.rules.text import first_few, pluralize


def why_not_forget(cluster: Cluster) -> str:
    """The reason why the cluster cannot be forgotten, or an empty string."""
    if cluster.has_context:
        return f"{cluster} has a kubeconfig context, so it would come back. Remove the context first."
    if member := cluster.memberships.filter(hub__has_context=True).first():
        return f"The hub {member.hub} still lists it as {member}. Link that member to a cluster, or remove it there."
    row = AlertMemory.objects.last()  # The newest format.
    memory = msgspec.convert(row.memory if row else {}, AlertState)
    if any(
        each.cluster_id == cluster.pk and each.incident and RULES[each.kind].recovery for each in memory.active.values()
    ):
        minutes = pluralize(WELL_AFTER.seconds // 60, "minute")
        return f"An alert about {cluster} is still open. It closes {minutes} after the cluster left: try again then."
    return ""


def describe_forget(cluster: Cluster) -> list[str]:
    rows = pluralize(_history(cluster).count(), "row")
    lines = [f"Its modes, last figures, charts and history ({rows}) are deleted for good."]
    if overrides := [f"{each} by {each.actor}" for each in cluster.overrides.in_force()]:
        lines.append(f"Its overrides are deleted, including these in force: {first_few(overrides, 10)}.")
    if members := cluster.members.count():
        lines.append(
            f"It is a hub: the links of its {pluralize(members, 'member')} and the record of our taints on them go too."
        )
    tainted = Member.objects.filter(Q(hub=cluster) | Q(cluster=cluster), tainted=True)
    if names := [f"{member} of {member.hub}" for member in tainted]:
        lines.append(f"Our taint was last seen on {first_few(names)}. It is not taken off.")
    return [*lines, "Nothing is sent to any cluster. If a context leads to it again, it starts as a new cluster."]


@transaction.atomic
def forget_cluster(cluster: Cluster, *, actor: str, reason: str = "") -> None:
    locked = Cluster.objects.select_for_update().filter(pk=cluster.pk).first()
    if locked is None:
        raise ValidationError({"cluster": f"{cluster} has already been forgotten, or merged with another cluster."})
    if objection := why_not_forget(locked):
        raise ValidationError({"cluster": objection})
    Change.record(
        actor=actor, kind="forget", subject=locked.name, summary=f"Forgot the cluster {locked}.", reason=reason
    )
    _history(locked).delete()
    locked.overrides.all().delete()
    locked.alerts.update(cluster=None, path="")  # One may still be waiting for its channel.
    locked.delete()


def _history(cluster: Cluster) -> QuerySet[Event]:
    return Event.objects.filter(Q(cluster=cluster) | Q(action__target=cluster))
