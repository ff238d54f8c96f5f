"""Spells of trouble, and what the deploy gate answered over time."""

from datetime import datetime
from typing import TYPE_CHECKING, Any, Self

from django.db import models
from django.db.models import F, Func, OuterRef, Q, Subquery, TextField, Value
from django.db.models.functions import Cast, Coalesce, Concat, Greatest, Least
from django.utils import timezone

from scheduling.models.clusters import STATE_CHOICES, Cluster
from scheduling.models.history import PAUSES, SYSTEM_ACTOR, Event
from scheduling.rules.action_kinds import TAINT, UNTAINT
from scheduling.rules.readiness import State
from scheduling.rules.reasons import Outcome

# Not an equality, with which SQLite would go through the whole fleet's actions by the index of outcomes.
DONE = Q(outcome__iexact=Outcome.DONE)
_SEPARATOR = "\x1e"


class _Joined(Func):
    """An aggregate that Django does not know as one, so that a subquery needs no GROUP BY."""

    function = "GROUP_CONCAT"
    output_field = TextField()

    def as_postgresql(self, compiler: Any, connection: Any, **extra: Any) -> Any:
        return self.as_sql(compiler, connection, function="STRING_AGG", **extra)


class IncidentQuerySet(models.QuerySet["Incident"]):
    def with_actions(self) -> Self:
        """Add when our taint went on and came off, and what people did, from the history."""
        now = Value(timezone.now())
        here = Event.objects.filter(cluster=OuterRef("cluster"))
        done = here.filter(DONE).order_by("at").values(sent=Coalesce("action__sent_at", "at"))
        taints = done.filter(kind=TAINT.name, at__gte=OuterRef("opens"), at__lte=OuterRef("closes"))
        lifts = done.filter(kind=UNTAINT.name, at__gte=OuterRef("tainted_at"))

        def by_people(events: models.QuerySet[Event]) -> Subquery:
            line = Concat(
                Cast("pk", TextField()), Value(" "), "actor", Value(": "), "summary", output_field=TextField()
            )
            during = events.filter(at__gte=OuterRef("began_at"), at__lte=OuterRef("settles")).exclude(
                actor=SYSTEM_ACTOR
            )
            return Subquery(during.order_by().values(lines=_Joined(line, Value(_SEPARATOR))))

        return (
            # The gate's time is known only to a few seconds, so a taint may seem to come before it.
            self.alias(opens=Least("began_at", Coalesce("gate_closed_at", "began_at")))
            .alias(closes=Greatest(Coalesce("ended_at", now), Coalesce("gate_opened_at", "began_at")))
            .annotate(tainted_at=Subquery(taints[:1]))
            .annotate(untainted_at=Subquery(lifts[:1]))
            .alias(settles=Greatest("closes", Coalesce("untainted_at", F("began_at"))))
            .annotate(
                done_here=by_people(here),
                done_to_fleet=by_people(Event.objects.filter(cluster=None, kind__in=PAUSES)),
            )
        )


class Incident(models.Model):
    """A time in which a cluster was not ready, unknown or degraded."""

    cluster = models.ForeignKey(Cluster, models.CASCADE, related_name="incidents", db_index=False, db_constraint=False)
    state = models.TextField(choices=[each for each in STATE_CHOICES if each[0] != State.READY])  # At its worst.
    cause = models.TextField()  # As we first saw that state.
    code = models.TextField(blank=True)  # `cause` for programs: a `readiness.Problem`.
    began_at = models.DateTimeField()  # By the best evidence.
    noticed_at = models.DateTimeField()
    gate_closed_at = models.DateTimeField(null=True, blank=True)
    gate_opened_at = models.DateTimeField(null=True, blank=True)
    ended_at = models.DateTimeField(null=True, blank=True)
    end_unseen = models.BooleanField(default=False)  # We were not watching, so `ended_at` is only when our record ends.

    objects = IncidentQuerySet.as_manager()

    if TYPE_CHECKING:  # Added by `with_actions`.
        tainted_at: datetime | None
        untainted_at: datetime | None
        done_here: str | None
        done_to_fleet: str | None

    class Meta:
        ordering = ("-began_at", "-pk")
        indexes = (
            models.Index(fields=("began_at", "ended_at")),
            models.Index(fields=("ended_at", "began_at")),
            models.Index(fields=("cluster", "began_at")),
        )

    def __str__(self) -> str:
        return f"{self.get_state_display()} from {self.began_at}"

    @property
    def path(self) -> str:
        return f"/incidents/{self.pk}/"

    @property
    def seconds(self) -> int:
        return int(((self.ended_at or timezone.now()) - self.began_at).total_seconds())

    @property
    def by_people(self) -> list[str]:
        """Each is a name and what they did, oldest first. Needs `with_actions`."""
        joined = _SEPARATOR.join(filter(None, (self.done_here, self.done_to_fleet)))
        lines = (line.partition(" ") for line in joined.split(_SEPARATOR))
        return [text for _, text in sorted((int(pk), text) for pk, _, text in lines if pk.isdecimal())]


class GateChange(models.Model):
    """The deploy gate began to give another answer for a cluster.

    The totals run up to this moment, so two rows give the share of any window, however many changes lie between them.
    """

    cluster = models.ForeignKey(
        Cluster, models.CASCADE, related_name="gate_changes", db_index=False, db_constraint=False
    )
    at = models.DateTimeField(db_index=True)
    accepting_work = models.BooleanField(null=True)  # Null while we could not tell, or were not running.
    open_seconds = models.FloatField(default=0)
    closed_seconds = models.FloatField(default=0)

    class Meta:
        ordering = ("-at", "-pk")
        indexes = (models.Index(fields=("cluster", "at", "id")),)

    def __str__(self) -> str:
        return f"accepting_work {self.accepting_work} from {self.at}"

    def totals_at(self, at: datetime) -> tuple[float, float]:
        """The seconds open and closed, if no other change comes before then."""
        more = max(0.0, (at - self.at).total_seconds())
        return (
            self.open_seconds + more * (self.accepting_work is True),
            self.closed_seconds + more * (self.accepting_work is False),
        )

    def followed_by(self, accepting_work: bool | None, at: datetime) -> "GateChange":
        opened, closed = self.totals_at(at)
        return GateChange(
            cluster_id=self.cluster_id,
            at=max(at, self.at),
            accepting_work=accepting_work,
            open_seconds=opened,
            closed_seconds=closed,
        )


class GateRound(models.Model):
    """The one row that says when the gate's answers were last noted. Locking it makes rounds take turns."""

    at = models.DateTimeField()

    def __str__(self) -> str:
        return f"gate noted at {self.at}"
