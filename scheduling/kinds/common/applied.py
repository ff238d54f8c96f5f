"""How an object in a manifest is laid over a cluster's own."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from scheduling.kinds.common.kind import Kind

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class AppliedKind(Generic[T]):
    """A kind whose objects in a manifest count as if they were applied before its workloads."""

    kind: Kind[T]
    namespaced: bool = False
    # From the cluster's object, if it has one, and the manifest's, to what the cluster would then hold.
    apply: Callable[[T | None, T], T] = lambda old, new: new
