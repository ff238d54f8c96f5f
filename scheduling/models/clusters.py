from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, Self

import msgspec
from django.db import models
from django.db.models import Case, Exists, F, OuterRef, Q, Subquery, TextField, Value, When
from django.db.models.functions import Coalesce
from django.db.models.lookups import Exact
from django.utils import timezone

from scheduling.installed import HUB_TYPES, hub_type_choices
from scheduling.kinds.member import TAINT_KEY, HubType
from scheduling.kinds.node import Taint
from scheduling.models.fields import FastJSONField
from scheduling.models.overrides import Override
from scheduling.models.policy import Policy
from scheduling.rules.groups import NO_GROUP, OBSERVE, Source, allows_more
from scheduling.rules.losses import LOSS_NOTE, LossMemory
from scheduling.rules.readiness import Check, State
from scheduling.rules.taints import TaintClock
from scheduling.rules.text import as_title

STATE_CHOICES = [(state.value, as_title(state)) for state in State]
SURVIVAL_MAX_AGE = timedelta(minutes=15)


class Mode(models.TextChoices):
    OBSERVE = "observe"
    MANUAL = "manual"
    ENFORCE = "enforce"


class NotOwner(Exception):
    """Another worker has the cluster now."""


def is_only_a_hub(node_count: int, detected: list[str]) -> bool:
    """A hub without nodes hands work on, and runs none."""
    return not node_count and any(name in HUB_TYPES for name in detected)


def why_stale(removed_at: datetime | None, judged_at: datetime | None) -> str:
    if removed_at:
        return "It is no longer in the kubeconfig or on a hub that we watch. Its history is kept."
    if judged_at is None:
        return "It has not been read yet."
    return "Polling has stopped: no worker has judged this cluster lately."


class ClusterQuerySet(models.QuerySet["Cluster"]):
    def with_status(self, policy: Policy | None = None) -> Self:
        """Add what depends on the time of asking. A verdict that no poll has renewed is `unknown`, never green."""
        now = timezone.now()
        policy = policy or Policy.current()
        fresh = Q(judged_at__gte=policy.fresh_since(now))
        in_force = Override.objects.in_force(now)
        # Holds and hub entries belong to the first context for a cluster, and speak for the others too.
        original = Coalesce(OuterRef("duplicate_of"), OuterRef("pk"))
        members = Member.objects.filter(cluster=original, hub__has_context=True).order_by("pk")
        # A poll that somebody asks for right after another sees the same blip, so it does not count as the second.
        failed_twice = Q(judged_at__gte=F("failing_since") + timedelta(seconds=policy.poll_seconds / 2))
        # A context that cannot tell us its uid may be a new name for the cluster that we know at its server.
        identified = Cluster.objects.exclude(uid="").exclude(server="").order_by().values("server")
        due_at_server = Q(uid="", server__in=identified.filter(taint_due_since__isnull=False))
        held_on = in_force.filter(kind=Override.Kind.TAINT).order_by().values("cluster")
        closed = (
            Q(taint_due_since__isnull=False)
            | Q(duplicate_of__taint_due_since__isnull=False)
            | Q(fresh, failed_twice | due_at_server, judged_state=State.NOT_READY)
            | Q(uid="", server__in=identified.filter(pk__in=held_on))
        )
        # Each mention of an annotation repeats its subquery, and building those is most of the deploy gate's time.
        held_or_closed = Coalesce("hold", Case(When(closed, then=Value(Override.Kind.TAINT))), output_field=TextField())
        return self.annotate(
            stale=Case(When(fresh, then=False), default=True),
            state=Case(When(fresh, then=F("judged_state")), default=Value(State.UNKNOWN), output_field=TextField()),
            hold=Subquery(in_force.holds().filter(cluster=original).values("kind")[:1]),
            hub_name=Subquery(members.values("hub__name")[:1]),
            tainted=Exists(members.filter(tainted=True)),
            accepting_work=Case(
                When(Exact(held_or_closed, Override.Kind.TAINT), then=False),
                When(state=State.UNKNOWN, then=None),
                default=True,
                output_field=models.BooleanField(null=True),
            ),
        )

    def with_freshness(self, policy: Policy) -> Self:
        """Add `seen` and `judged_lately`, as the model's methods give them, for queries that build no models."""
        since = policy.fresh_since()
        return self.annotate(
            seen=Case(When(Q(observed_at__gte=since) & ~Q(judged_state=State.UNKNOWN), then=True), default=False),
            judged_lately=Case(When(judged_at__gte=since, then=True), default=False),
        )

    def with_survival(self, policy: Policy) -> Self:
        """Add the standing answers. Each is null once it is too old, or the cluster has since lost 1% of its nodes."""
        now = timezone.now()
        holds = Q(
            observed_at__gte=policy.fresh_since(now),
            survival__as_of__gte=now - SURVIVAL_MAX_AGE,
            survival__ready_node_count__lte=F("ready_node_count") + F("ready_node_count") / 100,
        )

        def verdict(field: str) -> Case:
            return Case(
                When(judged_state=State.UNKNOWN, then=None),
                # Room is of no use while pods are not made, scheduled or started.
                When(Q(judged_state=State.NOT_READY) & Q((field, True)), then=None),
                When(holds, then=F(field)),
                output_field=models.BooleanField(null=True),
            )

        return self.annotate(
            survives_node_loss=verdict("survival__node_loss"), survives_zone_loss=verdict("survival__zone_loss")
        )

    def locked_for(self, owner: str, pk: int) -> "Cluster":
        """Call it first in a transaction that stores results: nobody can take the cluster over until that ends."""
        try:
            return self.select_for_update(no_key=True).get(pk=pk, owner=owner)
        except Cluster.DoesNotExist:
            raise NotOwner from None

    def same_as(self, cluster: "Cluster") -> Self:
        """Every context that leads to this cluster. Without its uid, the clusters that we know at its server."""
        same = Q(uid=cluster.uid) if cluster.uid else Q(server=cluster.server, server__gt="", uid__gt="")
        return self.filter(Q(pk=cluster.pk) | same)

    def counted(self) -> Self:
        """Each real cluster once: no second contexts, and none that has left both the kubeconfig and its hub."""
        is_member = Exists(Member.objects.filter(cluster=OuterRef("pk"), hub__has_context=True))
        return self.filter(Q(has_context=True) | is_member, duplicate_of=None)


class GroupedCluster:
    """What follows from a cluster's group and modes."""

    if TYPE_CHECKING:
        group: Any
        mode_sources: Any

    def source_of(self, field: str) -> Source:
        """A mode that allows writes, and that no group gave, is the cluster's own."""
        return Source(
            self.mode_sources.get(field, Source.DEFAULT if getattr(self, field) == OBSERVE else Source.CLUSTER)
        )

    def set_mode(self, field: str, mode: str, source: Source = Source.DEFAULT) -> None:
        others = {name: stored for name, stored in self.mode_sources.items() if name != field}
        setattr(self, field, mode)
        self.mode_sources = others if source is Source.DEFAULT else others | {field: source.value}

    def awaited_modes(self, policy: Policy) -> dict[str, str]:
        """The modes of its group that would allow more than it has, and that wait for an admin to confirm them."""
        return {
            field: mode
            for field, mode in policy.groups.get(self.group, NO_GROUP).modes.items()
            if allows_more(mode, getattr(self, field)) and self.source_of(field) is not Source.CLUSTER
        }


class Cluster(GroupedCluster, models.Model):
    """A real cluster, under the name of its context if it has one, or a second context. It holds no credential."""

    name = models.TextField(unique=True)
    server = models.TextField(blank=True)
    uid = models.TextField(blank=True, db_index=True)  # Of its kube-system namespace.
    has_context = models.BooleanField(default=True)
    removed_at = models.DateTimeField(null=True, blank=True)  # When its context, or its only hub entry, went away.
    duplicate_of = models.ForeignKey("self", models.SET_NULL, null=True, blank=True, related_name="duplicates")
    notice = models.TextField(blank=True)  # Why we changed its modes ourselves. Cleared when an admin sets them.

    own_labels = FastJSONField(default=dict, db_default={}, blank=True)  # Added by an admin.
    # `scheduling.groups` keeps these current. All contexts of a cluster have the same labels and group.
    labels = FastJSONField(default=dict, db_default={}, blank=True)
    group = models.TextField(blank=True, default="", db_default="")
    is_new = models.BooleanField(default=False, db_default=False)  # It takes its first group's modes unconfirmed.

    # The modes in force, wherever they come from.
    mode_sources = FastJSONField(default=dict, db_default={}, blank=True)  # Read it through `source_of`.
    taint_mode = models.TextField(choices=Mode, default=Mode.OBSERVE)
    cleanup_mode = models.TextField(choices=Mode, default=Mode.OBSERVE)

    # The last verdict. Read it through `with_status`, which knows when it is too old.
    judged_state = models.TextField(choices=STATE_CHOICES, default=State.UNKNOWN.value)
    judged_reasons = FastJSONField(default=list)
    checks = FastJSONField(default=list)  # Each is a `readiness.Check`.
    losses = FastJSONField(default=list, db_default=[], db_column="loss_details")  # Of a zone or GPUs, in sentences.
    # Only 0.1.0 uses it. Its workers know a loss by the sentence, and would page again for ours during an upgrade.
    old_losses = FastJSONField(default=list, db_column="losses")
    judged_at = models.DateTimeField(null=True, blank=True)
    state_since = models.DateTimeField(null=True, blank=True)
    observed_at = models.DateTimeField(null=True, blank=True)  # The last poll that could see the cluster.

    failing_since = models.DateTimeField(null=True, blank=True)
    recovering_since = models.DateTimeField(null=True, blank=True)
    taint_due_since = models.DateTimeField(null=True, blank=True)
    claims_watched_since = models.DateTimeField(null=True, blank=True)  # Cleanup timers start no earlier.
    timers = FastJSONField(default=dict)  # What a new owner needs to carry on timing Leases and waiting pods.

    # The last good figures. `free` is only what new pods could get.
    allocatable = FastJSONField(default=dict)
    used = FastJSONField(default=dict)
    reserved = FastJSONField(default=dict)
    free = FastJSONField(default=dict)
    node_count = models.IntegerField(default=0)
    ready_node_count = models.IntegerField(default=0)
    pending_pods = models.IntegerField(default=0)
    missing_gpus = models.BigIntegerField(default=0, db_default=0)  # They have left `allocatable`.
    # Each is a `rules.latency.Latency`, or null if no pod passed the stage in the last hour.
    time_to_schedule = FastJSONField(null=True, blank=True)
    time_to_start = FastJSONField(null=True, blank=True)
    stranded = FastJSONField(default=dict)  # A `simulator.results.Stranded`.

    detected = FastJSONField(default=list)  # The names of its integrations, hubs among them.
    unread = FastJSONField(default=dict)  # Optional kinds that we cannot read now, each with the cause.
    access = FastJSONField(default=dict)  # A `rbac.access.Access`.
    members_read_at = models.DateTimeField(null=True, blank=True)  # Of a hub. Null while they cannot be read.
    changes_seen = models.BigIntegerField(default=0)
    changes_dropped = models.BigIntegerField(default=0)
    poll_cpu_seconds = models.FloatField(default=0)

    owner = models.TextField(blank=True)  # A worker. Its claim lasts as long as its heartbeat.
    poll_sent_at = models.DateTimeField(null=True, blank=True)
    reread_asked_at = models.DateTimeField(null=True, blank=True)
    access_asked_at = models.DateTimeField(null=True, blank=True)  # Set until its owner has read our rights again.

    objects = ClusterQuerySet.as_manager()

    if TYPE_CHECKING:  # Added by `with_status` and `with_survival`.
        stale: bool
        state: str
        hold: str | None
        hub_name: str | None
        tainted: bool
        accepting_work: bool | None
        survives_node_loss: bool | None
        survives_zone_loss: bool | None

    class Meta:
        ordering = ("name",)

    def __str__(self) -> str:
        return self.name

    @property
    def reasons(self) -> list[str]:
        """Needs `with_status`."""
        return [why_stale(self.removed_at, self.judged_at)] if self.stale else list(self.judged_reasons)

    @property
    def check_results(self) -> list[Check]:
        return msgspec.convert(self.checks, list[Check])

    @property
    def is_only_a_hub(self) -> bool:
        return is_only_a_hub(self.node_count, self.detected)

    @property
    def loss_memory(self) -> LossMemory:
        return msgspec.convert(self.timers.get("notes", {}).get(LOSS_NOTE, {}), LossMemory)

    @property
    def is_stand_in(self) -> bool:
        """Whether we have only ever known it as a hub's member."""
        return not self.has_context and not self.server

    @property
    def taint_clock(self) -> TaintClock:
        return TaintClock(self.failing_since, self.recovering_since, self.taint_due_since)

    def was_judged_lately(self, policy: Policy) -> bool:
        return policy.is_fresh(self.judged_at)

    def is_seen(self, policy: Policy) -> bool:
        """Whether its figures are fresh. The state cannot tell: a hub may judge a cluster that we cannot see."""
        return policy.is_fresh(self.observed_at) and self.judged_state != State.UNKNOWN

    def taint_due_at(self, policy: Policy) -> datetime | None:
        """When the taint falls due if the cluster stays not ready. Needs `with_status`."""
        counting = self.failing_since and not self.taint_due_since and not self.stale
        return self.failing_since + policy.of(self).taint_after if counting and self.failing_since else None

    def taint_lifts_at(self, policy: Policy) -> datetime | None:
        """When the taint stops being due if the cluster stays well. Needs `with_status`."""
        counting = self.taint_due_since and not self.stale
        return self.recovering_since + policy.of(self).untaint_after if counting and self.recovering_since else None


class Member(models.Model):
    """A hub's entry for a cluster."""

    hub = models.ForeignKey(Cluster, models.CASCADE, related_name="members")
    flavor = models.TextField(choices=hub_type_choices)
    namespace = models.TextField(blank=True)
    name = models.TextField()
    alias = models.TextField(blank=True)
    servers = models.JSONField(default=list)
    labels = FastJSONField(default=dict, db_default={}, blank=True)
    cluster_uid = models.TextField(blank=True, default="", db_default="")  # As Karmada or OCM records it.
    condition = models.TextField(blank=True)
    message = models.TextField(blank=True)
    taints = models.JSONField(default=list)  # Each has a key, a value and an effect. Ours is among them.
    tainted = models.BooleanField(default=False)  # Whether ours is.
    # Clusternet subscriptions with `schedulingBySubGroup` that are bound to it.
    subgroup_subscriptions = models.JSONField(default=list, db_default=[])

    cluster = models.ForeignKey(Cluster, models.SET_NULL, null=True, blank=True, related_name="memberships")
    linked_by = models.TextField(blank=True)  # "admin", "uid", "server" or "name"; empty if it never had a context.
    ambiguity = models.TextField(blank=True)  # Why `cluster` is null.

    chosen_cluster = models.ForeignKey(Cluster, models.SET_NULL, null=True, blank=True, related_name="+")
    chosen_effect = models.TextField(blank=True)

    class Meta:
        ordering = ("hub_id", "name", "pk")
        constraints = (models.UniqueConstraint(fields=("hub", "flavor", "namespace", "name"), name="one_row_a_member"),)

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    @property
    def key(self) -> tuple[str, str, str]:
        return self.flavor, self.namespace, self.name

    @property
    def our_effects(self) -> list[str]:
        return [taint["effect"] for taint in self.taints if taint["key"] == TAINT_KEY]

    @property
    def hub_type(self) -> HubType:
        return HUB_TYPES[self.flavor]

    @property
    def closed_by_hub(self) -> bool:
        """Whether it carries the hub's own health taint."""
        return self.hub_type.has_health_taint(Taint(**taint) for taint in self.taints)

    @property
    def effect(self) -> str:
        return self.chosen_effect or self.hub_type.default_effect

    @property
    def effect_meaning(self) -> str:
        return self.hub_type.effects[self.effect]
