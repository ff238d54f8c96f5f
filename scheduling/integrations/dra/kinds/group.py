"""What the kinds of `resource.k8s.io` have in common."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, TypeVar

from scheduling.kinds.common.kind import Kind
from scheduling.kinds.common.meta import Cached, Object

T = TypeVar("T")

GROUP = "resource.k8s.io"
VERSIONS = ("v1", "v1beta2", "v1beta1")


class Versioned(Object, frozen=True):
    api_version: str = ""


class Appliable(Cached, frozen=True, kw_only=True):
    """An object that a manifest may bring."""

    api_version: str = ""  # The items of a list have none.
    only_in_manifest: bool = False
    conflicts: bool = False  # A manifest gives it another spec, which the API server does not take.


def read_on_demand(
    name: str, plural: str, schema: type[Object], decode: Callable[[Any], T | None], purpose: str, **options: Any
) -> Kind[T]:
    """A kind that is read only while the cluster has a ResourceSlice, or a pod with claims."""
    return Kind(
        name=name,
        group=GROUP,
        plural=plural,
        schema=schema,
        decode=decode,
        purpose=purpose,
        explains=("resource_slices", "pods"),
        when="uses_devices",
        **{"versions": VERSIONS, **options},
    )


def unknown_fields(fields: Mapping[str, Any], known: Collection[str]) -> Iterator[str]:
    """Those that are set. A newer server may schedule by them, and in a manifest they may be slips."""
    return (f"the field {name[:60]}" for name, value in fields.items() if name not in known and value)
