"""The requests and limits of containers and pods as admission adds them up, in billionths."""

from collections.abc import Callable
from typing import TypeVar

from msgspec.structs import replace

from scheduling.kinds.common.podspec import Container, PodSpec, ResourceRequirements
from scheduling.kinds.common.quantities import Quantities, exact, format_quantity, rounded_up
from scheduling.kinds.common.requests import exact_requests

Exact = dict[str, int]
ONE = 10**9

_Resourced = TypeVar("_Resourced", PodSpec, Container)


def all_containers(spec: PodSpec) -> tuple[Container, ...]:
    return spec.containers + spec.init_containers


def with_containers(spec: PodSpec, change: Callable[[Container], Container]) -> PodSpec:
    return replace(
        spec, containers=tuple(map(change, spec.containers)), init_containers=tuple(map(change, spec.init_containers))
    )


def requests_of(owner: PodSpec | Container) -> Quantities:
    return (owner.resources and owner.resources.requests) or {}


def limits_of(owner: PodSpec | Container) -> Quantities:
    return (owner.resources and owner.resources.limits) or {}


def with_resources(owner: _Resourced, requests: Quantities, limits: Quantities) -> _Resourced:
    return replace(owner, resources=ResourceRequirements(requests or None, limits or None))


def total_requests(spec: PodSpec) -> Exact:
    """Without the overhead. A request of zero is kept, since to a LimitRange it differs from none."""
    named = {name: 0 for each in all_containers(spec) for name in requests_of(each)}
    return named | exact_requests(replace(spec, overhead=None))


def total_limits(spec: PodSpec) -> Exact:
    """Limits add up as requests do."""
    swapped = with_containers(spec, lambda each: with_resources(each, limits_of(each), {}))
    return total_requests(with_resources(swapped, limits_of(spec), {}))


def limits_with_overhead(spec: PodSpec) -> Exact:
    overhead = exact(spec.overhead or {})
    return {name: limit and limit + overhead.get(name, 0) for name, limit in total_limits(spec).items()}


def as_quantity(amount: int) -> str:
    return f"{amount}n"


def format_exact(name: str, amount: int) -> str:
    """`name` may be a quota's, such as `limits.cpu`."""
    resource = name.removeprefix("requests.").removeprefix("limits.")
    return format_quantity(resource, rounded_up({resource: amount})[resource])
