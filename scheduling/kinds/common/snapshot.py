"""The cached objects of one cluster at one moment."""

from collections.abc import Mapping
from copy import copy
from typing import Any, TypeVar

from scheduling.kinds.common.kind import Kind
from scheduling.kinds.common.meta import Unreadable
from scheduling.kinds.node import Node
from scheduling.kinds.pod import Pod, decoded_as_not_ready

T = TypeVar("T")


class Snapshot:
    """Objects are keyed by name, or by `namespace/name`. Nothing in a snapshot is ever changed."""

    def __init__(
        self,
        nodes: Mapping[str, Node],
        pods: Mapping[str, Pod],
        unreadable: tuple[Unreadable, ...] = (),
        api_groups: frozenset[str] = frozenset(),
        version: str = "",
        forbidden: frozenset[str] = frozenset(),
        awaited: frozenset[str] = frozenset(),
        leases: Mapping[str, bool] | None = None,
        not_ready: frozenset[str] | None = None,
        served: frozenset[str] = frozenset(),
        **others: Mapping[str, Any] | None,
    ) -> None:
        """`others` has the objects of each further kind, under the kind's name.

        `not_ready` has the keys of the pods that are not Ready. Without it, they are as they were decoded.
        """
        self.nodes = nodes
        self.pods = pods
        self.unreadable = unreadable
        self.api_groups = api_groups
        self.served = served  # The names of the kinds that discovery has found.
        self.version = version  # The API server's, such as "v1.34.1". Empty if it does not say.
        self.forbidden = forbidden  # The names of the kinds that we have no right to read.
        self.awaited = awaited  # Of those whose reading has yet to begin or end, and has not failed.
        self.leases = leases or {}  # Whether each controller's Lease is renewed, for those that we could read.
        self._not_ready = not_ready  # `is_same` leaves it out, so that a flapping probe costs no recalculation.
        self._by_kind = {"nodes": nodes, "pods": pods, **others}

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Snapshot) and vars(self) == vars(other)

    def of(self, kind: Kind[T]) -> Mapping[str, T] | None:
        """Empty if the cluster does not serve the kind. None if it is stale or forbidden: a rule then does nothing."""
        return self.named(kind.name)

    def named(self, name: str) -> Mapping[str, Any] | None:
        """Like `of`, for a kind that an integration defines."""
        return self._by_kind.get(name, {})

    def is_ready(self, pod: Pod) -> bool:
        """As a budget counts it: a terminating pod is not."""
        if not pod.node or pod.startup or pod.deletion_deadline:
            return False
        if self._not_ready is None:
            return not decoded_as_not_ready(pod)
        return f"{pod.namespace}/{pod.name}" not in self._not_ready

    def with_kind(self, kind: Kind[T], objects: Mapping[str, T]) -> "Snapshot":
        """A copy with these objects in place of its own. Not for nodes or pods."""
        changed = copy(self)
        changed._by_kind = self._by_kind | {kind.name: objects}
        return changed

    def is_same(self, other: "Snapshot") -> bool:
        """A quick test, for snapshots from one cache: it hands out the same mapping until something changes."""
        if (self.unreadable, self.api_groups, self.version) != (other.unreadable, other.api_groups, other.version):
            return False
        if (self.forbidden, self.awaited, self.leases) != (other.forbidden, other.awaited, other.leases):
            return False
        if self.served != other.served:
            return False
        names = self._by_kind.keys() | other._by_kind.keys()
        pairs = ((self._by_kind.get(name, {}), other._by_kind.get(name, {})) for name in names)
        return all(ours is theirs or (not ours and ours == theirs) for ours, theirs in pairs)
