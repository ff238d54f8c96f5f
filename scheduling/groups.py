"""Keeps each cluster's labels, group and modes in step with its hubs and with the policy."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass, fields, replace
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Exists, OuterRef, Q
from django.utils import timezone

from scheduling.models import SYSTEM_ACTOR, Change, Cluster, Event, Member, Override, Policy, Window
from scheduling.models.clusters import GroupedCluster
from scheduling.rules.groups import (
    MODE_FIELDS,
    OBSERVE,
    Group,
    Terms,
    changed_labels,
    follow_group,
    group_of,
    labels_could_lower,
    writes_more,
)
from scheduling.rules.text import join_and

_EVERY = Q()
_NEW_FOR = timedelta(days=1)  # Else whoever can add a member to a hub could turn on writes in a cluster of any age.


@dataclass
class Assignment(GroupedCluster):
    """The columns of a cluster that bear on its group. A hub reads its members at each poll, and models are slow."""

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


def assign_groups(clusters: Q = _EVERY, *, admin: str = "") -> None:
    """Store what has changed. `clusters` must choose all contexts of a cluster together. It locks the policy first.

    `admin` names whoever has just changed their labels.
    """
    long_ago = Event.objects.filter(cluster=OuterRef("pk"), at__lt=timezone.now() - _NEW_FOR)
    for pk in Cluster.objects.filter(clusters, Exists(long_ago), is_new=True).values_list("pk", flat=True):
        Cluster.objects.filter(pk=pk).update(is_new=False)  # One at a time, so that no two locks are held at once.
    ids = {old.duplicate_of or old.pk for old, new in plan_assignments(Policy.current(), clusters) if old != new}
    if not ids:
        return
    with transaction.atomic():
        policy, changing = Policy.locked(), contexts_of(*ids)
        lock_clusters(changing)
        windows = list(Window.objects.all())
        for old, new in plan_assignments(policy, changing):
            if old.group != new.group:
                _hold_back(old, new, policy, windows, by_admin=bool(admin))
            store_assignment(old, new, actor=admin or SYSTEM_ACTOR, reason=_why(old, new, policy, bool(admin)))


def is_out_of_step(cluster: Cluster, policy: Policy, *, on_hub: bool) -> bool:
    """A check without a query, for each poll. Hubs keep the labels of their members current."""
    if cluster.duplicate_of_id or (cluster.labels != cluster.own_labels and not on_hub):
        return True
    group = group_of(policy.groups.values(), [cluster.name], cluster.labels)
    return group.name != cluster.group or (cluster.is_new and bool(cluster.awaited_modes(policy)))


def contexts_of(*ids: int) -> Q:
    """Each id is that of a cluster's first context."""
    return Q(pk__in=ids) | Q(duplicate_of__in=ids)


def hub_and_members(hub: Cluster) -> Q:
    """With all their contexts. One that has left is put right by its own poll or its other hub's, if that is polled."""
    members = Member.objects.filter(Q(hub=hub) | Q(hub__has_context=False)).values("cluster")
    return contexts_of(hub.duplicate_of_id or hub.pk) | Q(pk__in=members) | Q(duplicate_of__in=members)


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
        may_join = first.is_new and len(rows) == 1
        joins = may_join and first.is_identified and pk not in on_unconfirmed_hub
        joins = joins and (on_hub or not labels_could_lower(policy.groups.values(), group, names))
        for old in rows:
            is_new = may_join and not (old.is_identified and (on_hub or replacing))
            new = replace(old, labels=labels, group=group.name, is_new=is_new)
            _follow(new, group, former, joins=joins)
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


def _hold_back(old: Assignment, new: Assignment, policy: Policy, windows: list[Window], *, by_admin: bool) -> None:
    """After a move to another group, drop each mode under which the new group's terms would write more."""
    before, after = (_terms(each.group, policy, windows) for each in (old, new))
    uncapped = not before.thresholds["max_deletes_per_hour"] and after.thresholds["max_deletes_per_hour"] > 0
    # An admin has chosen the move, and so has the policy for a new cluster. Either may overlook a cap of 0.
    chosen = by_admin or old.is_new
    said = []
    for field in ("cleanup_mode",) * uncapped if chosen else MODE_FIELDS:
        found = writes_more(field, getattr(new, field), before, after)
        if found and getattr(old, field) != OBSERVE:
            new.set_mode(field, OBSERVE)
            said.append(f"Its {field} went back to observe, since {join_and(found, 5)} could cause more writes.")
    if not chosen and any(kind == Override.Kind.UNTAINT for _, kind in after.windows - before.windows):
        said.append("No window holds its taint off.")
    if said:
        moved = f"It moved from {_named(old.group)} to {_named(new.group)}."
        new.notice = " ".join([moved, *said, "That lasts until an admin saves its modes."])


def _terms(group: str, policy: Policy, windows: list[Window]) -> Terms:
    covering = {(each.name, kind) for each in windows if each.group in ("", group) for kind in each.overrides}
    return Terms(asdict(policy.for_group(group)), covering)


def _named(group: str) -> str:
    return f"the group {group}" if group else "no group"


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


def _why(old: Assignment, new: Assignment, policy: Policy, by_admin: bool) -> str:
    said = []
    if labels := changed_labels(old.labels, new.labels):
        said.append(f"Its labels changed{'' if by_admin else ' at its hub'}: {join_and(labels, 10)}.")
    said.append(f"Its name and labels match the group {new.group}." if new.group else "No group matches it.")
    if new.awaited_modes(policy) and not new.is_new:  # A new one may get them with its next poll.
        said.append("The group's modes wait for an admin to confirm them.")
    return " ".join([*said, new.notice]).strip()
