"""An operator who keeps working through every fault, and notes what Schedwatch accepted."""

import time
from contextlib import suppress

from tests.faults.fleet import ENFORCED, GUARDED, HELD, HUB, MANUAL
from tests.faults.timetable import Timetable
from tests.scale.stack import PATIENCE
from tests.support.waiting import eventually

TIMER_SECONDS = 3
TIMERS = dict.fromkeys(("taint_after_seconds", "untaint_after_seconds", "cleanup_after_seconds"), TIMER_SECONDS)
MAX_TAINTED_PERCENT, MAX_TAINTED = 31, 4  # Of thirteen members.


class OnCall:
    def __init__(self, stack, fleet, random):
        self._stack, self._fleet, self._random = stack, fleet, random
        self.caps = [(0, 0)]  # From when each cap on deletes may have been in force.
        self.overrides = []
        self.holds = dict.fromkeys(HELD, False)
        self.asked = set()  # The names of pods, whether or not the request was accepted.
        self.requests = []
        self.timetable = Timetable(stack, random)

    def set_up(self):
        stack = self._stack
        stack.set_policy(poll_seconds=1)
        eventually(lambda: len(stack.list("members")) == len(self._fleet.foreign_taints), PATIENCE)
        for member in self._fleet.foreign_taints:
            stack.await_cluster(member, PATIENCE, hub="hub")
        self.timetable.open()
        stack.set_policy(max_tainted_percent=MAX_TAINTED_PERCENT, max_deletes_per_hour=0, **TIMERS)
        stack.set_policy(stalled_after_seconds=TIMER_SECONDS)
        self.overrides.append(stack.override(ENFORCED, "protect", namespace=GUARDED, seconds=86_400))
        stack.set_modes(HUB, cleanup_mode="enforce")
        self.allow_writes()

    def allow_writes(self):
        for member in self._fleet.foreign_taints:
            self._stack.set_modes(member, taint_mode="enforce")
        self._stack.set_modes(ENFORCED, cleanup_mode="enforce")
        self._stack.set_modes(MANUAL, cleanup_mode="manual")

    def work(self, *, may_be_refused=False):
        for job in (self.raise_cap, self.turn_hold, self.ask_delete, self.timetable.plan_ahead):
            with suppress(*[AssertionError] if may_be_refused else []):
                job()

    def raise_cap(self, by=1):
        """Orphans come faster than this, so the cap is always what holds them back."""
        self.caps.append((time.time(), self.caps[-1][1] + by))
        self._stack.set_policy(max_deletes_per_hour=self.caps[-1][1])

    def turn_hold(self, member=None):
        member = member or self._random.choice(HELD)
        wanted = not self.holds[member]
        self.overrides.append(self._stack.override(member, "taint" if wanted else "untaint", seconds=86_400))
        self.holds[member] = wanted

    def ask_delete(self):
        pod = self._fleet.new_orphan(MANUAL, "asked")
        self.asked.add(pod["metadata"]["name"])
        self.requests.append(self._stack.ask_delete(MANUAL, pod))
