"""What a ResourceClaim or its template asks for, in any version."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import msgspec
from msgspec import Struct

from scheduling.integrations.dra.kinds.group import unknown_fields
from scheduling.kinds.common.interning import SHARED_CACHE_SIZE
from scheduling.kinds.common.podspec import Shape, Toleration

MAX_DEVICES = 32  # In one claim.
_MAX_ALTERNATIVES = 8
_MAX_ENTRIES = 32  # Requests, constraints or selectors.
_NAME = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")
_ATTRIBUTE = re.compile(r"[-a-zA-Z0-9.]{1,63}/[a-zA-Z_][a-zA-Z0-9_]{0,31}")
_REQUEST_FIELDS = ("name", "deviceClassName", "selectors", "allocationMode", "count", "tolerations")


class Request(Struct, frozen=True):
    name: str  # `REQUEST/SUBREQUEST` in a first-available list.
    device_class: str
    selectors: tuple[str, ...] = ()
    count: int | None = 1  # None asks for all that match.
    tolerations: tuple[Toleration, ...] = ()


class Constraint(Struct, frozen=True):
    attribute: str  # The devices of these requests must have one value for it.
    requests: tuple[str, ...] = ()  # None stands for all.

    def covers(self, request: Request) -> bool:
        return not self.requests or request.name in self.requests or request.name.partition("/")[0] in self.requests


class ClaimSpec(Struct, frozen=True, cache_hash=True):
    requests: tuple[tuple[Request, ...], ...] = ()  # Each with its alternatives, in order of preference.
    constraints: tuple[Constraint, ...] = ()
    unmodelled: tuple[str, ...] = ()
    flat: bool = False  # Its requests are written as in v1beta1, without `exactly`.

    @property
    def alternatives(self) -> list[Request]:
        return [each for alternatives in self.requests for each in alternatives]


class _Cel(Shape, frozen=True):
    expression: str = ""


class Selector(Shape, frozen=True):
    cel: _Cel = _Cel()


class _Request(Shape, frozen=True):
    name: str = ""
    device_class_name: str = ""
    selectors: tuple[Selector, ...] = ()
    allocation_mode: str = "ExactCount"
    count: int = 0
    tolerations: tuple[Toleration, ...] = ()
    exactly: dict[str, Any] | None = None
    first_available: tuple[dict[str, Any], ...] = ()


class _Constraint(Shape, frozen=True):
    match_attribute: str = ""
    requests: tuple[str, ...] = ()


class _Devices(Shape, frozen=True):
    requests: tuple[dict[str, Any], ...] = ()
    constraints: tuple[dict[str, Any], ...] = ()


def claim_spec(written: dict[str, Any]) -> ClaimSpec:
    """The claims of one template share the result. A driver's configuration is not kept."""
    devices = msgspec.convert(written.get("devices") or {}, dict[str, Any])
    odd = (*unknown_fields(written, ("devices",)), *unknown_fields(devices, ("requests", "constraints", "config")))
    return _read(msgspec.json.encode({key: devices.get(key) or () for key in ("requests", "constraints")}), odd)


@lru_cache(SHARED_CACHE_SIZE)
def _read(encoded: bytes, odd: tuple[str, ...]) -> ClaimSpec:
    devices, unmodelled = msgspec.json.decode(encoded, type=_Devices), list(odd)
    requests = tuple(tuple(_alternatives(each, unmodelled)) for each in devices.requests)
    constraints = tuple(_constraint(each, unmodelled) for each in devices.constraints)
    unmodelled += _oddities(requests, constraints)
    flat = any("deviceClassName" in each for each in devices.requests)
    return ClaimSpec(requests, constraints, tuple(dict.fromkeys(unmodelled)), flat)


def _alternatives(fields: dict[str, Any], unmodelled: list[str]) -> Iterator[Request]:
    request = msgspec.convert(fields, _Request)
    if request.first_available:
        unmodelled += unknown_fields(fields, ("name", "firstAvailable"))
        for each in request.first_available:
            yield _request(f"{request.name}/{each.get('name', '')}", each, unmodelled)
    elif request.exactly is not None:
        unmodelled += unknown_fields(fields, ("name", "exactly"))
        yield _request(request.name, request.exactly, unmodelled)
    else:
        yield _request(request.name, fields, unmodelled)


def _request(name: str, fields: dict[str, Any], unmodelled: list[str]) -> Request:
    request = msgspec.convert(fields, _Request)
    unmodelled += unknown_fields(fields, _REQUEST_FIELDS)
    if request.allocation_mode not in ("ExactCount", "All"):
        unmodelled.append(f"the allocationMode {request.allocation_mode[:60]}")
    if request.count < 0 or (request.count and request.allocation_mode == "All"):
        unmodelled.append("a count that is not valid")
    selectors = tuple(each.cel.expression for each in request.selectors)
    count = None if request.allocation_mode == "All" else request.count or 1
    return Request(name, request.device_class_name, selectors, count, request.tolerations)


def _constraint(fields: dict[str, Any], unmodelled: list[str]) -> Constraint:
    constraint = msgspec.convert(fields, _Constraint)
    unknown = list(unknown_fields(fields, ("matchAttribute", "requests")))
    unmodelled += unknown or (() if _ATTRIBUTE.fullmatch(constraint.match_attribute) else ["an invalid matchAttribute"])
    return Constraint(constraint.match_attribute, constraint.requests)


def _oddities(requests: tuple[tuple[Request, ...], ...], constraints: tuple[Constraint, ...]) -> Iterator[str]:
    """What an API server would refuse in a manifest, and what schedulers differ in."""
    every = [each for alternatives in requests for each in alternatives]
    names, parents = {each.name for each in every}, {each.name.partition("/")[0] for each in every}
    valid = all(_NAME.fullmatch(part) for name in names for part in name.split("/"))
    if not valid or len(names) < len(every) or len(parents) < len(requests):
        yield "requests whose names are missing, repeated or not valid"
    if not all(names.union(parents).issuperset(each.requests) for each in constraints):
        yield "a constraint on a request that it does not have"
    if sum(max(each.count or 1 for each in alternatives) for alternatives in requests) > MAX_DEVICES:
        yield f"more than {MAX_DEVICES} devices in one claim"
    longest = max(map(len, (constraints, *(each.selectors for each in every))))
    if longest > _MAX_ENTRIES or any(len(each) > _MAX_ALTERNATIVES for each in requests):
        yield "more constraints, selectors or alternatives than Kubernetes allows"
    # For all but the first device of such a request, the scheduler of 1.34 goes by the first alternative.
    if any(each.count is None for alternatives in requests for each in alternatives[1:]):
        yield "allocationMode All as a later choice in firstAvailable"
