"""Checks, records and sends every write."""

import math
import time
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Protocol

from django.db import connection, transaction
from django.utils import timezone
from django.utils.text import capfirst

from scheduling.gate.audit import record_outcome
from scheduling.kube.client import Client
from scheduling.kube.errors import KubeError, Refused, Unreachable
from scheduling.kube.live import cluster_uid
from scheduling.models import Action, Cluster, NotOwner, Outcome, Policy
from scheduling.rules.decision import Decision, Write, decide
from scheduling.rules.reasons import Code, Objection
from scheduling.rules.text import sentence

# A worker that was frozen for longer than this may have lost the cluster, and its checks are old.
_CHECKS_LAST_SECONDS = 10
_MAX_POLLS_BETWEEN_TRIES = 20


class Skip(Exception):
    """Ends the live checks, or the request."""

    def __init__(self, code: Code, message: str) -> None:
        self.objection = Objection(code, message)


class AlreadySatisfied(Skip):
    """There is nothing left to do, so only an action that is stored already gets an outcome."""


class Throttled(Exception):
    """The cluster has asked us to wait, with Retry-After."""


class Attempt(Protocol):
    action: Action

    def check_live(self, client: Client) -> list[Objection]:
        """What the cluster has against it. May raise Skip for an objection that makes further checks pointless."""

    def describe(self, policy: Policy, objections: list[Objection]) -> Write:
        """The facts to decide on. Called under lock."""

    def write(self, client: Client) -> None: ...


@dataclass(slots=True)
class Gate:
    """For the writes that one cluster receives. It remembers only how long to wait between tries."""

    cluster_id: int
    owner: str | None  # None for a command that a person runs beside the workers.
    client: Client
    dry_run_taints: set[int] = field(default_factory=set)  # Members that would be tainted, if their mode allowed.
    checked_at: dict[str, float] = field(default_factory=dict)  # When each deletable object was last checked, by uid.
    tried_at: dict[str, float] = field(default_factory=dict)  # When its delete was last tried.
    _quiet_until: float = 0.0
    _tries: dict[Hashable, tuple[int, float]] = field(default_factory=dict)

    def carry_out(self, attempt: Attempt, known: Objection | None = None) -> Action | None:
        """Returns the row that tells the outcome. With a `known` objection, the cluster is not asked at all.

        Raises Unreachable, with all recorded, if the cluster went silent.
        """
        action = attempt.action
        try:
            objections, error = ([known], None) if known else self.check(attempt)
            checked = time.monotonic()
            with transaction.atomic():
                self._lock_for(action)
                decision = decide(attempt.describe(Policy.current(), objections))
                declined = _decline(action, decision) if decision.obstacles else None
                if declined is None:
                    action.outcome, action.sent_at = Outcome.PENDING, timezone.now()
                    action.save()
        except AlreadySatisfied as satisfied:
            return self._skip(action, satisfied.objection) if action.pk else None
        if isinstance(error, Unreachable):
            raise error
        if declined:
            return declined
        if time.monotonic() - checked > _CHECKS_LAST_SECONDS:
            late = "The checks were too old by the time the request could be sent."
            return self._skip(action, Objection(Code.CHECKS_EXPIRED, late))
        return self._send(attempt, decision)

    def check(self, attempt: Attempt) -> tuple[list[Objection], KubeError | None]:
        """Runs the live checks, which only read. One that fails is an objection too."""
        try:
            self.check_identity(attempt.action.target)
            return attempt.check_live(self.client), None
        except AlreadySatisfied:
            raise
        except Skip as skip:
            return [skip.objection], None
        except KubeError as error:
            self.honor_retry_after(error)
            return [Objection(Code.CHECK_FAILED, sentence(f"Nothing was sent, because a check failed: {error}"))], error

    def check_identity(self, target: Cluster) -> None:
        """The first of any run of requests."""
        if time.monotonic() < self._quiet_until:
            raise Throttled
        _release_database()
        if target.uid and cluster_uid(self.client) != target.uid:
            raise KubeError("the context may lead to another cluster now (the uid of kube-system is not the same)")

    def honor_retry_after(self, error: KubeError) -> None:
        # A person's command makes one pass and reports each failure, so it has no later round to wait for.
        if isinstance(error, Refused) and error.retry_after and self.owner is not None:
            self._quiet_until = time.monotonic() + error.retry_after

    def next_try(self, key: Hashable) -> float:
        return self._tries.get(key, (0, 0.0))[1]

    def note_try(self, key: Hashable, row: Action | None, policy: Policy) -> None:
        """A key holds every setting that bears on the outcome, so that a change of one is tried at once."""
        if row is None or row.outcome == Outcome.DONE:
            self._tries.pop(key, None)
            return
        count = self._tries.get(key, (0, 0.0))[0] + 1
        polls = math.inf if row.outcome == Outcome.WOULD else min(count, _MAX_POLLS_BETWEEN_TRIES) - 0.5
        self._tries[key] = count, time.monotonic() + polls * policy.poll_seconds

    def keep_tries(self, keys: set[Hashable]) -> None:
        self._tries = {key: tries for key, tries in self._tries.items() if key in keys}

    def lock(self) -> None:
        """In a transaction that stores results. Raises NotOwner if another worker has taken over."""
        if self.owner is not None:
            Cluster.objects.locked_for(self.owner, self.cluster_id)

    def _lock_for(self, action: Action) -> None:
        # Contexts of one cluster share their caps, so they take turns on the first one's row.
        if first := action.target.duplicate_of_id:
            list(Cluster.objects.select_for_update(no_key=True).filter(pk=first).values("pk"))
        self.lock()
        # We may have been frozen, and have the cluster back from a worker that dealt with this action meanwhile.
        untouched = Action.objects.filter(pk=action.pk, outcome=Outcome.PENDING, sent_at=action.sent_at)
        if action.pk and not untouched.exists():
            raise NotOwner

    def _skip(self, action: Action, objection: Objection) -> Action:
        with transaction.atomic():
            self._lock_for(action)
            return record_outcome(action, Outcome.SKIPPED, objection.code, objection.message)

    def _send(self, attempt: Attempt, decision: Decision) -> Action:
        """The outcome of a request is stored whoever owns the cluster by then: only we know it."""
        action = attempt.action
        _release_database()
        try:
            attempt.write(self.client)
        except Skip as skip:
            _check_not_taken_up_again(action)
            return record_outcome(action, Outcome.SKIPPED, skip.objection.code, skip.objection.message)
        except Unreachable:
            raise  # It may have been applied. The action stays pending until a later round finds out.
        except KubeError as error:
            self.honor_retry_after(error)
            _check_not_taken_up_again(action)
            status, reason = error.status if isinstance(error, Refused) else 0, sentence(capfirst(str(error)))
            if status >= 500:
                # A server that fails or times out may still apply it, so it goes on counting toward the caps.
                action.code, action.reason = Code.SERVER_ERROR, reason
                action.save(update_fields=["code", "reason"])
                return action
            return record_outcome(action, Outcome.FAILED, Code.FORBIDDEN if status == 403 else Code.REFUSED, reason)
        warned = decision.reason and f"{sentence(action.motive)} {decision.reason}"
        return record_outcome(action, Outcome.DONE, decision.code, warned)


def _decline(action: Action, decision: Decision) -> Action:
    action.capped = decision.capped
    action.announced = decision.setting is not None  # Nobody is paged about what would not have been sent anyway.
    motive = f"{sentence(action.motive)} " if decision.outcome is Outcome.WOULD else ""
    return record_outcome(action, decision.outcome, decision.code, motive + decision.reason)


def _check_not_taken_up_again(action: Action) -> None:
    """The refusal of a request that was given up on says nothing about the try that followed it."""
    if not Action.objects.filter(pk=action.pk, sent_at=action.sent_at).exists():
        raise NotOwner


def _release_database() -> None:
    """Any number of clusters may be slow at once, and the database has only so many connections."""
    if not connection.in_atomic_block:
        connection.close()
