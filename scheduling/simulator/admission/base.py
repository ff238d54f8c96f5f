"""What the steps of admission share."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Self, TypeVar

from msgspec.structs import replace

from scheduling.kinds.common.kind import Kind
from scheduling.kinds.common.podspec import PodSpec
from scheduling.simulator.caveats import Caveat, unread_caveats
from scheduling.simulator.podset import PodSet
from scheduling.simulator.results import Cause, Diagnosis
from scheduling.simulator.state.cluster import ClusterState

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Fix:
    """A change that would end a refusal."""

    advice: str  # With no full stop: "Create the ServiceAccount web".
    pod_set: PodSet | None = None  # Admit this to see what the change leads to. None if it cannot be tried.
    in_cluster: bool = False  # The change is to another object, and `pod_set` only stands for its effect.


@dataclass(slots=True)
class Admission:
    """A pod set on its way through one cluster's API server."""

    state: ClusterState
    pod_set: PodSet  # As it would be stored.
    refusal: Diagnosis | None = None  # The first. No pod is then created, whatever the room.
    let_through: int = 0  # How many pods run in spite of it, where a queue has quota for only some.
    fixes: tuple[Fix, ...] = ()  # For that refusal.
    caveats: list[Caveat] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def spec(self) -> PodSpec:
        return self.pod_set.spec

    def with_spec(self, **changes: Any) -> PodSet:
        return replace(self.pod_set, spec=replace(self.spec, **changes))

    def change(self, **changes: Any) -> None:
        self.pod_set = self.with_spec(**changes)

    def refuse(self, cause: Cause, sentence: str, *fixes: Fix) -> None:
        if self.refusal is None:
            self.refusal, self.fixes = Diagnosis(cause=cause, sentence=sentence), fixes

    def caveat(self, sentence: str, *, voids_yes: bool = False, voids_no: bool = False) -> None:
        self.caveats.append(Caveat(sentence, voids_yes, voids_no))

    def has_passed(self, *rules_changed: datetime | None) -> bool:
        """Whether it is like a pod of this cluster that was admitted after some rules last changed."""
        pod_set = self.pod_set
        pod = self.state.snapshot.pods.get(f"{pod_set.namespace}/{pod_set.pod_name}")
        if pod_set.template or pod is None or pod.uid != pod_set.pod_uid:
            return False
        return all(changed <= pod.created for changed in rules_changed if changed)

    def read(self, kind: Kind[T], *, voids_no: bool = False) -> Mapping[str, T] | None:
        """The kind's objects, or None. Whatever of them could not be read becomes a caveat."""
        self.caveats += unread_caveats(self.state.snapshot, kind, self.pod_set.namespace, voids_no=voids_no)
        return self.state.snapshot.of(kind)

    def in_namespace(self, kind: Kind[T]) -> Sequence[T]:
        return self.state.extension(ByNamespace).of(kind, self.pod_set.namespace)


class ByNamespace:
    """The snapshot's objects, grouped on first use. They do not follow changes to the state."""

    def __init__(self, state: ClusterState) -> None:
        self._snapshot = state.snapshot
        self._groups: dict[str, dict[str, list[Any]]] = {}

    def fork(self, state: ClusterState) -> Self:
        return self

    def invalidate(self) -> None:
        pass

    def of(self, kind: Kind[T], namespace: str) -> Sequence[T]:
        if kind.name not in self._groups:
            groups = self._groups[kind.name] = defaultdict(list)
            for each in (self._snapshot.named(kind.name) or {}).values():
                groups[each.namespace].append(each)
        return self._groups[kind.name].get(namespace, ())
