"""A cluster's status as the pages show it: whether it takes work, what blocks that, and what happens next."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db.models import OuterRef, Subquery
from django.utils import timezone
from django.utils.safestring import SafeString

from dashboard.pages.graphics.strips import DAY, strips
from dashboard.pages.links import url
from dashboard.services.previews.overrides import blocking_taints
from scheduling.gate.preview import TaintPreview, preview_taints
from scheduling.installed import HUB_TYPES
from scheduling.kinds.node import Taint
from scheduling.models import Cluster, Event, Member, Outcome, Override, Policy
from scheduling.rules.action_kinds import TAINT, UNTAINT
from scheduling.rules.reasons import Code
from scheduling.rules.text import pluralize

_SHORT_REASONS = {
    Code.PAUSED: "writes are paused",
    Code.TAINT_CAP: "the hub's cap on taints is reached",
    Code.LAST_MEMBER: "it is the hub's last untainted member",
    Code.CLOSED_BY_HUB: "it has the hub's own taint, and our cap is reached",
    Code.HUB_UNREADABLE: "the hub's members cannot be read",
    Code.SUBGROUP_SUBSCRIPTION: "a taint would undeploy a subscription",
    Code.SUBSCRIPTIONS_UNREADABLE: "the hub's subscriptions cannot be read",
    Code.FORBIDDEN: "we lack the permission to write there",
}


class Countdown(NamedTuple):
    label: str
    at: datetime


class Button(NamedTuple):
    label: str
    url: str


@dataclass(frozen=True, slots=True)
class ClusterStatus:
    cluster: Cluster
    members: list[Member]
    changes: list[TaintPreview]  # Coming to its members, now or after a countdown.
    overrides: list[Override]  # In force.
    planned: list[Override]  # The soonest first.
    last_action: Event | None  # Of the last day.
    strip: SafeString
    policy: Policy

    @property
    def origin(self) -> str:
        cluster = self.cluster
        if cluster.removed_at:
            return "Removed from the kubeconfig"
        if not cluster.has_context:
            return f"Known only to {cluster.hub_name}"
        hubs = [f"{HUB_TYPES[name].title} hub" for name in cluster.detected if name in HUB_TYPES]
        return ", ".join(hubs + [pluralize(cluster.node_count, "node")] * bool(cluster.node_count))

    @property
    def hold(self) -> Override | None:
        return next((override for override in self.overrides if override.kind == self.cluster.hold), None)

    @property
    def starting_soon(self) -> Override | None:
        """The next day's first planned hold, or else its first override of any kind."""
        soon = [each for each in self.planned if each.starts_at and each.starts_at < timezone.now() + DAY]
        return min(soon, key=lambda each: each.kind not in Override.HOLDS, default=None)

    @property
    def taints(self) -> list[Taint]:
        return [Taint(**taint) for member in self.members for taint in member.taints]

    @property
    def at_hub(self) -> str:
        """What its hub does with it, which need not follow whether it takes work."""
        if not self.members:
            return ""
        blocking = {taint.key for taint in self.taints if not taint.effect.startswith("Prefer")}
        closed = [
            member.closed_by_hub or any(not effect.startswith("Prefer") for effect in member.our_effects)
            for member in self.members
        ]
        if any(closed):
            return "Its hub keeps new work off it" if all(closed) else "Only some of its hubs keep new work off it"
        return "Its hub sends it work that tolerates its taints" if blocking else "Its hub sends it work"

    @property
    def still_blocked(self) -> bool:
        """Our taint is held off, and someone else's keeps work away all the same."""
        return self.cluster.hold == Override.Kind.UNTAINT and any(map(blocking_taints, self.members))

    @property
    def countdown(self) -> Countdown | None:
        cluster = self.cluster
        if cluster.hold:
            return None
        writes = any(change.at and not change.decision.obstacles for change in self.changes)
        if at := cluster.taint_due_at(self.policy):
            if writes:
                return Countdown("Will be tainted", at)
            if cluster.accepting_work and cluster.failing_since:
                second_poll = cluster.failing_since + timedelta(seconds=self.policy.poll_seconds)
                return Countdown("Stops taking work", min(at, second_poll))
            return None
        if at := cluster.taint_lifts_at(self.policy):
            return Countdown("Taint lifts" if writes else "Takes work again", at)
        return None

    @property
    def held_back(self) -> list[str]:
        """Where the hub will not follow the verdict, and why."""
        return list(dict.fromkeys(self._why_not(change) for change in self.changes if change.decision.obstacles))

    def _why_not(self, change: TaintPreview) -> str:
        code = change.decision.obstacles[0].code
        why = f"its taint mode is {self.cluster.taint_mode}" if code is Code.MODE else _SHORT_REASONS[code]
        if change.effect is None:
            return f"Our taint {'will stay' if change.at else 'is still'} on at the hub: {why}"
        if change.member.tainted:
            return f"The hub does not get the new effect: {why}"
        return f"{'Will not be' if change.at else 'Not'} tainted at the hub: {why}"

    @property
    def stale_taint(self) -> Member | None:
        return next((change.member for change in self.changes if change.stale), None)

    @property
    def last_reason(self) -> str:
        """Why the last action ended as it did, unless that was an obstacle which has gone since."""
        action = self.last_action
        if action is None:
            return ""
        is_taint = action.kind in (TAINT.name, UNTAINT.name)
        stands = any(change.at is None for change in self.changes) if is_taint else True
        passed = action.code == Code.PAUSED and not self.policy.paused
        return action.reason if action.outcome == Outcome.DONE or (stands and not passed) else ""

    @property
    def buttons(self) -> list[Button]:
        """The overrides to offer: one that reverses the verdict, or one that makes the hub follow it."""
        cluster = self.cluster
        if cluster.duplicate_of_id or cluster.removed_at:
            return []
        if hold := self.hold:
            return [Button("End hold", url("end_override", hold.pk))]
        on = Button("Hold taint on", url("override", cluster.pk, Override.Kind.TAINT))
        if cluster.accepting_work is not False:
            return [on]
        off = Button("Hold taint off", url("override", cluster.pk, Override.Kind.UNTAINT))
        kept_off = any(each.effect and each.decision.obstacles and not each.member.tainted for each in self.changes)
        return [on, off] if kept_off else [off]


def cluster_statuses(clusters: Sequence[Cluster], policy: Policy) -> list[ClusterStatus]:
    """The clusters need `with_status`."""
    ids = [cluster.pk for cluster in clusters]
    members: defaultdict[int | None, list[Member]] = defaultdict(list)
    for member in Member.objects.filter(cluster__in=ids):
        members[member.cluster_id].append(member)
    overrides: defaultdict[int, list[Override]] = defaultdict(list)
    planned: defaultdict[int, list[Override]] = defaultdict(list)
    for override in Override.objects.not_over().filter(cluster__in=ids).order_by("starts_at", "-pk"):
        (planned if override.planned else overrides)[override.cluster_id].append(override)
    recent = Event.objects.filter(cluster=OuterRef("pk"), category=Event.Category.ACTION, at__gte=timezone.now() - DAY)
    latest = Cluster.objects.filter(pk__in=ids).values(latest=Subquery(recent.values("pk")[:1]))
    actions = {event.cluster_id: event for event in Event.objects.filter(pk__in=latest).order_by()}
    changes = preview_taints({member.hub_id for each in members.values() for member in each}, policy)
    days = strips(clusters)
    return [
        ClusterStatus(
            each,
            members[each.pk],
            [changes[member.pk] for member in members[each.pk] if member.pk in changes],
            overrides[each.pk],
            planned[each.pk],
            actions.get(each.pk),
            days[each.pk],
            policy,
        )
        for each in clusters
    ]
