"""The quota of ClusterQueues and of the cohorts above them, and how much of it is in use."""

from collections import Counter
from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import dataclass, field

from scheduling.integrations.kueue.cluster_queue import ClusterQueue, Cohort, FlavorResource, Limits

_NO_LIMITS = Limits()


@dataclass(eq=False, slots=True)
class _Holder:
    """A ClusterQueue or a cohort."""

    limits: Mapping[FlavorResource, Limits]
    parent: "_Holder | None" = None
    quota: Counter[FlavorResource] = field(default_factory=Counter)  # Its own, and what those below it lend.

    def kept(self, key: FlavorResource) -> int:
        """The part of its quota that it does not lend."""
        lending = self.limits.get(key, _NO_LIMITS).lending
        return 0 if lending is None else max(0, self.quota[key] - lending)

    def add_quota(self, key: FlavorResource, amount: int) -> None:
        lent = self.quota[key] - self.kept(key)
        self.quota[key] += amount
        if self.parent:
            self.parent.add_quota(key, self.quota[key] - self.kept(key) - lent)


class QuotaTree:
    """It starts with nothing in use. Queues are given by name."""

    def __init__(self, queues: Iterable[ClusterQueue], cohorts: Mapping[str, Cohort]) -> None:
        self._cohorts = cohorts
        self._above: dict[str, _Holder] = {}
        self._queues: dict[str, _Holder] = {}
        self._used: dict[tuple[_Holder, FlavorResource], int] = {}
        self._known: dict[tuple[str, FlavorResource], int] = {}  # What is available, until the next charge.
        self.roots: dict[str, str] = {}  # The topmost cohort of each queue that is in one.
        self.in_cycle: set[str] = set()
        for name in cohorts:
            self._join(name)
        for queue in queues:
            holder = self._queues[queue.name] = _Holder(queue.limits)
            if root := self._join(queue.cohort):
                holder.parent, self.roots[queue.name] = self._above[queue.cohort], root
            elif queue.cohort:
                self.in_cycle.add(queue.name)
        for holder in (*self._above.values(), *self._queues.values()):
            for key, limits in holder.limits.items():
                holder.add_quota(key, limits.nominal)

    def _join(self, cohort: str) -> str:
        """Add a cohort and its ancestors, which need no objects. Returns the topmost, or nothing for a cycle."""
        path: dict[str, Cohort] = {}
        while cohort:
            if cohort in path:
                return ""
            path[cohort] = self._cohorts.get(cohort) or Cohort(name=cohort)
            cohort = path[cohort].parent
        for each in reversed(path.values()):
            self._above.setdefault(each.name, _Holder(each.limits, self._above.get(each.parent)))
        return next(reversed(path), "")

    def fork(self) -> "QuotaTree":
        fork = copy(self)
        fork._used, fork._known = self._used.copy(), {}
        return fork

    def used(self, queue: str, key: FlavorResource) -> int:
        return self._used.get((self._queues[queue], key), 0)

    def charge(self, queue: str, usage: Mapping[FlavorResource, int], sign: int = 1) -> None:
        """A cohort is charged only for what goes beyond the part that its member keeps."""
        self._known.clear()
        for key, whole in usage.items():
            holder: _Holder | None = self._queues[queue]
            amount = whole * sign
            while holder and amount:
                before, kept = self._used.get((holder, key), 0), holder.kept(key)
                self._used[holder, key] = before + amount
                holder, amount = holder.parent, max(0, before + amount - kept) - max(0, before - kept)

    def available(self, queue: str, key: FlavorResource) -> int:
        """What the queue can admit now, by borrowing too."""
        if (known := self._known.get((queue, key))) is None:
            known = self._known[queue, key] = max(0, self._available(self._queues[queue], key))
        return known

    def _available(self, holder: _Holder, key: FlavorResource) -> int:
        used = self._used.get((holder, key), 0)
        if holder.parent is None:
            return holder.quota[key] - used
        available = max(0, holder.kept(key) - used) + self._available(holder.parent, key)
        borrowing = holder.limits.get(key, _NO_LIMITS).borrowing
        return available if borrowing is None else min(available, holder.quota[key] + borrowing - used)

    def borrowing_level(self, queue: str, key: FlavorResource, amount: int) -> int:
        """How many cohorts up it must go for this much more. 0 if its own quota is enough."""
        holder, level = self._queues[queue], 0
        while holder.parent and (used := self._used.get((holder, key), 0)) + amount > holder.quota[key]:
            holder, level, amount = holder.parent, level + 1, amount - max(0, holder.kept(key) - used)
        return level
