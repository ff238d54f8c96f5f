"""The smallest cut in a pod's requests with which a number of its replicas have room."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import partial

from msgspec.structs import replace

from scheduling.kinds.common.podspec import Container, ResourceRequirements
from scheduling.kinds.common.quantities import Amounts, amounts, format_quantity
from scheduling.kinds.common.requests import pod_requests
from scheduling.rules.text import join_and
from scheduling.simulator.podset import PodSet
from scheduling.simulator.state.nodesets import NodeSet

_SHARES = 64  # The steps in which several requests are lowered together.


ShortOf = Callable[[Amounts], NodeSet]  # The nodes that have less than that.


def lower_requests(requests: Amounts, short_of: ShortOf, among: NodeSet, count: int) -> Iterator[Amounts]:
    """Only the requests that must be lower. Other rules may keep replicas apart, so also with one on each node."""
    for most_on_each in dict.fromkeys((count, 1)):
        if lower := _lowered(requests, partial(_has_room, short_of, among, count, most_on_each)):
            yield lower


def lowering_advice(requests: Amounts, lower: Amounts) -> str:
    parts = [
        f"{name} from {format_quantity(name, requests[name])} to "
        + (f"{amount >> 20}Mi" if _unit(name) > 1 else format_quantity(name, amount))
        for name, amount in sorted(lower.items())
    ]
    return f"Lower the pod's request for {join_and(parts)}"


def with_requests(pod_set: PodSet, lower: Amounts) -> PodSet:
    """The cut comes from the container that asks for most, so that admission judges it as it would the edited file."""
    spec = pod_set.spec
    for name, amount in lower.items():
        for _ in range(len(spec.containers) + len(spec.init_containers) + 1):
            if (surplus := pod_requests(spec).get(name, 0) - amount) <= 0:
                break
            if _request(spec.resources, name):
                spec = replace(spec, resources=_cut(spec.resources, name, surplus))
                continue
            largest = max(spec.containers + spec.init_containers, key=lambda each: _request(each.resources, name))
            edit = partial(_edited, largest, replace(largest, resources=_cut(largest.resources, name, surplus)))
            spec = replace(spec, containers=edit(spec.containers), init_containers=edit(spec.init_containers))
    return replace(pod_set, spec=spec, requests=pod_set.requests | lower)


def _has_room(short_of: ShortOf, among: NodeSet, count: int, most_on_each: int, requests: Amounts) -> bool:
    for on_each in range(1, most_on_each + 1):
        among &= ~short_of({name: amount * on_each for name, amount in requests.items()})
        count -= among.bit_count()
        if count <= 0 or not among:
            break
    return count <= 0


def _lowered(requests: Amounts, enough: Callable[[Amounts], bool]) -> Amounts:
    """Lowers them all by one share, and then gives each back as much as it can have."""
    names = [name for name, amount in requests.items() if name != "pods" and amount > _unit(name)]

    def at(share: int) -> Amounts:
        return requests | {
            name: max(1, requests[name] * share // _SHARES // _unit(name)) * _unit(name) for name in names
        }

    if enough(requests) or not enough(at(0)):
        return {}
    lower = at(bisect_left(range(_SHARES), True, key=lambda share: not enough(at(share))) - 1)
    for name in names:
        lower[name] = _most(name, requests[name], lower, enough)
    return {name: amount for name, amount in lower.items() if amount < requests[name]}


def _most(name: str, asked: int, lower: Amounts, enough: Callable[[Amounts], bool]) -> int:
    if enough(lower | {name: asked}):
        return asked
    steps = range(lower[name], asked, _unit(name))
    return steps[bisect_left(steps, True, key=lambda amount: not enough(lower | {name: amount})) - 1]


def _unit(name: str) -> int:
    """Bytes go down to whole Mi, so that the advice is exact as it is written."""
    return 2**20 if format_quantity(name, 2**20).endswith("Mi") else 1


def _request(resources: ResourceRequirements | None, name: str) -> int:
    return amounts(resources.requests or {}).get(name, 0) if resources else 0


def _cut(resources: ResourceRequirements | None, name: str, by: int) -> ResourceRequirements:
    resources = resources or ResourceRequirements()
    left = max(0, _request(resources, name) - by)
    cut = {name: f"{left}m" if name == "cpu" else left}
    must_equal = "/" in name or name.startswith("hugepages-")
    limits = (resources.limits or {}) | cut if must_equal else resources.limits
    return replace(resources, requests=(resources.requests or {}) | cut, limits=limits)


def _edited(old: Container, new: Container, containers: tuple[Container, ...]) -> tuple[Container, ...]:
    return tuple(new if each is old else each for each in containers)
