"""The one way from a wish to a request."""

import math
import time
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Protocol

from django.db import connection, transaction
from django.utils import timezone
from django.utils.text import capfirst

from scheduling.gate.ledger import settle
from scheduling.gate.permits import Capped, Skip, Withheld, check_mode, mode_objection
from scheduling.kube.client import Client
from scheduling.kube.errors import KubeError, Refused, Unreachable
from scheduling.kube.probe import cluster_uid
from scheduling.models import Action, Cluster, NotOwner, Outcome, Policy
from scheduling.rules.words import sentence

# A worker that was frozen for longer than this may have lost the cluster, and its checks are old.
_CHECKS_LAST_SECONDS = 10
_MOST_POLLS_BETWEEN_TRIES = 20


class Needless(Exception):
    """The cluster is already as we want it."""


class Throttled(Exception):
    """The cluster has asked us to wait, with Retry-After."""


class Attempt(Protocol):
    action: Action

    def check_stored(self, policy: Policy) -> None:
        """Raise Skip if the database has something against it. Called before `check_live`, and again under lock."""

    def check_live(self, client: Client) -> None:
        """Raise Skip if the cluster has something against it."""

    def write(self, client: Client) -> None: ...


@dataclass(slots=True)
class Gate:
    """For the writes that one cluster receives. It remembers only how long to wait between tries."""

    cluster_id: int
    owner: str | None  # None for a command that a person runs beside the workers.
    client: Client
    pretended_taints: set[int] = field(default_factory=set)  # Members that would be tainted, if their mode allowed.
    _quiet_until: float = 0.0
    _tries: dict[Hashable, tuple[int, float]] = field(default_factory=dict)

    def carry_out(self, attempt: Attempt) -> Action | None:
        """Returns the row that tells the outcome. Raises Unreachable, with all recorded, if the cluster went silent."""
        action = attempt.action
        try:
            attempt.check_stored(Policy.current())
            self.check_identity(action.target)
            attempt.check_live(self.client)
            checked = time.monotonic()
            self._admit(attempt)
            if time.monotonic() - checked > _CHECKS_LAST_SECONDS:
                raise Skip("The checks were too old by the time the request could be sent.")
        except Needless as needless:
            return settle(action, Outcome.SKIPPED, str(needless)) if action.pk else None
        except Withheld as withheld:
            return self.decline(action, Outcome.WOULD, f"{sentence(action.motive)} {withheld}")
        except Capped as cap:
            return self._decline_for_cap(action, cap)
        except Skip as skip:
            return self.decline(action, Outcome.SKIPPED, str(skip))
        except KubeError as error:
            self.heed(error)
            row = self.decline(action, Outcome.FAILED, f"Nothing was sent, because a check failed: {error}")
            if isinstance(error, Unreachable):
                raise
            return row
        return self._send(attempt)

    def check_identity(self, target: Cluster) -> None:
        """The first of any run of requests."""
        if time.monotonic() < self._quiet_until:
            raise Throttled
        _release_database()
        if target.uid and cluster_uid(self.client) != target.uid:
            raise KubeError("the context may lead to another cluster now (the uid of kube-system is not the same)")

    def heed(self, error: KubeError) -> None:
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
        polls = math.inf if row.outcome == Outcome.WOULD else min(count, _MOST_POLLS_BETWEEN_TRIES) - 0.5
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

    def _admit(self, attempt: Attempt) -> None:
        action = attempt.action
        with transaction.atomic():
            self._lock_for(action)
            policy = Policy.current()
            attempt.check_stored(policy)
            if self.owner is not None:
                check_mode(action, policy)
            action.outcome, action.sent_at = Outcome.PENDING, timezone.now()
            action.save()

    def decline(self, action: Action, outcome: Outcome, reason: str) -> Action:
        with transaction.atomic():
            self._lock_for(action)
            return settle(action, outcome, reason)

    def _decline_for_cap(self, action: Action, cap: Capped) -> Action:
        """Skipped in any mode, since `enforce` would not do it either. Only a cap that stands alone alerts."""
        if also := mode_objection(action):
            return self.decline(action, Outcome.SKIPPED, f"{cap} {also}")
        action.capped = True
        return self.decline(action, Outcome.SKIPPED, str(cap))

    def _send(self, attempt: Attempt) -> Action:
        """The outcome of a request is stored whoever owns the cluster by then: only we know it."""
        action = attempt.action
        _release_database()
        try:
            attempt.write(self.client)
        except (Skip, Needless) as skip:
            _check_not_taken_up_again(action)
            return settle(action, Outcome.SKIPPED, str(skip))
        except Unreachable:
            raise  # It may have been applied. The action stays pending until a later round finds out.
        except KubeError as error:
            self.heed(error)
            _check_not_taken_up_again(action)
            reason = capfirst(str(error))
            if isinstance(error, Refused) and error.status >= 500:
                # A server that fails or times out may still apply it, so it goes on counting toward the caps.
                action.reason = sentence(reason)
                action.save(update_fields=["reason"])
                return action
            return settle(action, Outcome.FAILED, reason)
        return settle(action, Outcome.DONE)


def _check_not_taken_up_again(action: Action) -> None:
    """The refusal of a request that was given up on says nothing about the try that followed it."""
    if not Action.objects.filter(pk=action.pk, sent_at=action.sent_at).exists():
        raise NotOwner


def _release_database() -> None:
    """Any number of clusters may be slow at once, and the database has only so many connections."""
    if not connection.in_atomic_block:
        connection.close()
