"""Kueue's API group, and the names that it gives a meaning."""

from collections.abc import Callable
from typing import Any, TypeVar

from scheduling.kinds.common.kind import Kind
from scheduling.kinds.common.meta import Object
from scheduling.kinds.lease import Lease

T = TypeVar("T")

GROUP = "kueue.x-k8s.io"
PRIORITY_LABEL = f"{GROUP}/priority-class"
GATES = (f"{GROUP}/admission", f"{GROUP}/topology")
LEASE = Lease("kueue-system", f"c1f6bfd2.{GROUP}", "kueue", component="kueue-controller-manager")


def kueue_kind(name: str, plural: str, schema: type[Object], decode: Callable[[Any], T | None]) -> Kind[T]:
    return Kind(name=name, group=GROUP, versions=("v1beta2", "v1beta1"), plural=plural, schema=schema, decode=decode)
