"""Keeps each cluster's labels, group and modes in step with its hubs and with the policy."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from datetime import datetime

from django.db import transaction
from django.db.models import Q

from scheduling.models import SYSTEM_ACTOR, Change, Cluster, Member, Policy
from scheduling.models.clusters import GroupedCluster
from scheduling.rules.groups import (
    MODE_FIELDS,
    NO_GROUP,
    OBSERVE,
    Group,
    follow_group,
    group_of,
    labels_could_lower,
)

_CAP_LIFTED = "It left a group that allowed no deletes, so its cleanup went back to observe."
_EVERY = Q()


@dataclass
class Assignment(GroupedCluster):
    """The columns of a cluster that bear on its group. Hubs read all clusters at each poll, and models are slow."""

    pk: int
    name: str
    duplicate_of: int | None
    has_context: bool
    server: str
    observed_at: datetime | None
    removed_at: datetime | None
    own_labels: dict[str, str]
    labels: dict[str, str]
    group: str
    taint_mode: str
    cleanup_mode: str
    mode_sources: dict[str, str]
    notice: str
    is_new: bool

    @property
    def is_identified(self) -> bool:
        """Until a context has been read, it may be another name for a cluster that we know."""
        return self.observed_at is not None or not self.has_context


_COLUMNS = [each.name for each in fields(Assignment)]


def assign_groups(clusters: Q = _EVERY) -> None:
    """Store what has changed. `clusters` must choose all contexts of a cluster together. It locks the policy first."""
    ids = {old.duplicate_of or old.pk for old, new in plan_assignments(Policy.current(), clusters) if old != new}
    if not ids:
        return
    with transaction.atomic():
        policy, changing = Policy.locked(), contexts_of(*ids)
        lock_clusters(changing)
        for old, new in plan_assignments(policy, changing):
            store_assignment(old, new, actor=SYSTEM_ACTOR, reason=_why(new, policy))


def is_out_of_step(cluster: Cluster, policy: Policy, *, on_hub: bool) -> bool:
    """A check without a query, for each poll. Hubs keep the labels of their members current."""
    if cluster.duplicate_of_id or (cluster.labels != cluster.own_labels and not on_hub):
        return True
    group = group_of(policy.groups.values(), [cluster.name], cluster.labels)
    return group.name != cluster.group or (cluster.is_new and bool(cluster.awaited_modes(policy)))


def contexts_of(*ids: int) -> Q:
    """Each id is that of a cluster's first context."""
    return Q(pk__in=ids) | Q(duplicate_of__in=ids)


def lock_clusters(clusters: Q = _EVERY) -> None:
    list(Cluster.objects.filter(clusters).select_for_update(no_key=True).order_by("pk").values_list("pk"))


def plan_assignments(
    policy: Policy, clusters: Q = _EVERY, *, replacing: Policy | None = None
) -> Iterator[tuple[Assignment, Assignment]]:
    """Each cluster as it is and as it should be. With `replacing`, an admin applies `policy` in place of that one."""
    chosen = Cluster.objects.filter(clusters)
    contexts: defaultdict[int, list[Assignment]] = defaultdict(list)
    for row in chosen.order_by("pk").values_list(*_COLUMNS):
        each = Assignment(*row)
        contexts[each.duplicate_of or each.pk].append(each)
    hub_labels: dict[int, dict[str, str]] = {}
    on_unconfirmed_hub = set()
    members = Member.objects.filter(cluster__in=chosen).order_by("hub__has_context", "-pk")
    for pk, labels, hub_notice in members.values_list("cluster", "labels", "hub__notice"):
        hub_labels[pk] = hub_labels.get(pk, {}) | labels
        if hub_notice:
            on_unconfirmed_hub.add(pk)

    for pk, rows in contexts.items():
        first, names, on_hub = rows[0], [each.name for each in rows], pk in hub_labels
        # A cluster that has gone keeps its labels, so that its history stays with its group.
        labels = dict(hub_labels.get(pk, first.labels if first.removed_at else {}))
        for each in reversed(rows):
            labels |= each.own_labels
        group = group_of(policy.groups.values(), names, labels)
        former = group_of(replacing.groups.values(), names, labels) if replacing else group
        joins = first.is_new and first.is_identified and len(rows) == 1 and pk not in on_unconfirmed_hub
        joins = joins and (on_hub or not labels_could_lower(policy.groups.values(), group, names))
        for old in rows:
            is_new = old.is_new and len(rows) == 1 and not (old.is_identified and (on_hub or replacing))
            new = replace(old, labels=labels, group=group.name, is_new=is_new)
            _follow(new, group, former, joins=joins)
            if not replacing and _starts_deleting(old, new, policy):
                new.set_mode("cleanup_mode", OBSERVE)
                new.notice = _CAP_LIFTED
            yield old, new


def _follow(cluster: Assignment, group: Group, former: Group, *, joins: bool) -> None:
    for field in MODE_FIELDS:
        given = group.modes.get(field)
        newly_applied = given != former.modes.get(field)
        mode, source = follow_group(
            getattr(cluster, field),
            cluster.source_of(field),
            given,
            may_rise=(joins or newly_applied) and not cluster.notice,
            newly_applied=newly_applied,
        )
        if (mode, source) != (getattr(cluster, field), cluster.source_of(field)):
            cluster.set_mode(field, mode, source)


def _starts_deleting(old: Assignment, new: Assignment, policy: Policy) -> bool:
    """Whether only its old group's cap of 0 held back the cleanup that its mode allows."""
    if old.group == new.group or OBSERVE in (old.cleanup_mode, new.cleanup_mode):
        return False
    return not policy.for_group(old.group).max_deletes_per_hour and policy.for_group(new.group).max_deletes_per_hour > 0


def store_assignment(old: Assignment, new: Assignment, *, actor: str, reason: str) -> None:
    changed = {name: getattr(new, name) for name in _COLUMNS if getattr(old, name) != getattr(new, name)}
    if not changed:
        return
    Cluster.objects.filter(pk=new.pk).update(**changed)
    for kind, names in (("group", ("group",)), ("mode", MODE_FIELDS)):
        if said := [
            f"{name} from {getattr(old, name) or 'none'} to {changed[name] or 'none'}"
            for name in names
            if name in changed
        ]:
            Change.record(
                actor=actor, kind=kind, cluster=Cluster(pk=new.pk), summary=f"{', '.join(said)}.", reason=reason
            )


def _why(cluster: Assignment, policy: Policy) -> str:
    group = policy.groups.get(cluster.group, NO_GROUP)
    matched = f"Its name and labels match the group {group.name}." if group.name else "No group matches it."
    awaited = cluster.awaited_modes(policy) and not cluster.is_new  # A new one may get them with its next poll.
    waits = " The group's modes wait for an admin to confirm them." * bool(awaited)
    return f"{matched}{waits} {cluster.notice}".strip()
