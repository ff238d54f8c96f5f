"""Keeps simulations from starving polls and the deploy gate: how many run, for how long, and on how much CPU."""

import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from math import inf

from scheduling.rules.checkpoints import at_checkpoints

MAX_SIMULATIONS = 8  # At once, in each web process and in each worker.
MAX_PER_USER = 6  # Enough for a pipeline's parallel jobs, and it leaves room for someone else.
DEADLINE_SECONDS = 10
PATIENCE_SECONDS = 3  # A manifest that has waited this long to be read is refused, so that its sender can try again.
RETRY_SECONDS = 5
# A thread that computes without a break makes every other wait for the interpreter after each query or read.
_SLICE_SECONDS = 0.015
_REST_SECONDS = 0.005


class Busy(Exception):
    """The simulation was not run, and may be asked for again. The message is for the user."""

    def __init__(self, cause: str, *, own_limit: bool = False) -> None:
        super().__init__(f"{cause} Try again in {RETRY_SECONDS} s.")
        self.cause = cause
        self.own_limit = own_limit


class DeadlineExceeded(Exception):
    pass


class Slots:
    """Counts the simulations under way. Nothing queues: one too many is refused at once."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._taken: Counter[str] = Counter()

    def acquire(self, user: str) -> None:
        with self._lock:
            if self._taken[user] >= MAX_PER_USER:
                cause = f"You have {MAX_PER_USER} simulations running, which is the limit for one user."
                raise Busy(cause, own_limit=True)
            if self._taken.total() >= MAX_SIMULATIONS:
                raise Busy(f"Schedwatch is running {MAX_SIMULATIONS} simulations, which is its limit.")
            self._taken[user] += 1

    def release(self, user: str) -> None:
        with self._lock:
            self._taken -= Counter([user])


@dataclass(eq=False, slots=True)
class _Job:
    deadline: float
    patience: float
    used: float = 0
    since: float = 0


class TimeSlicer:
    """Runs one calculation at a time, in slices. The one that has had least goes next, so small ones finish first."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._waiting: list[_Job] = []
        self._running: _Job | None = None

    @contextmanager
    def until(self, deadline: float, patience: float = inf) -> Iterator[None]:
        """Raises `DeadlineExceeded` from a checkpoint, once `time.monotonic()` has passed the deadline.

        It does so too once the calculation has waited for others for `patience` seconds in all.
        """
        job = _Job(deadline, patience)

        def take_turns() -> None:
            if (ran := time.monotonic() - job.since) >= _SLICE_SECONDS:
                job.used += ran
                time.sleep(_REST_SECONDS)
                self._await_turn(job)

        try:
            self._await_turn(job)
            with at_checkpoints(take_turns):
                yield
        finally:
            with self._changed:
                self._step_aside(job)

    def _await_turn(self, job: _Job) -> None:
        def is_next() -> bool:
            return self._running is None and job is min(self._waiting, key=lambda each: each.used)

        with self._changed:
            self._waiting.append(job)
            self._step_aside(job)
            began = time.monotonic()
            left = min(job.deadline - began, job.patience)
            in_time = left > 0 and self._changed.wait_for(is_next, left)
            self._waiting.remove(job)
            if not in_time:
                raise DeadlineExceeded
            self._running, job.since = job, time.monotonic()
            job.patience -= job.since - began

    def _step_aside(self, job: _Job) -> None:
        if self._running is job:
            self._running = None
        self._changed.notify_all()


cpu = TimeSlicer()  # One for the process: under `up`, reading manifests and placing pods share it.
