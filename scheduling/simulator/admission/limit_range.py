"""LimitRanger: default requests and limits, and the bounds for containers, pods and claims."""

from collections.abc import Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from scheduling.kinds.common.podspec import Container, PodSpec
from scheduling.kinds.common.quantities import Quantities, exact
from scheduling.kinds.limit_range import LIMIT_RANGES, Limit, LimitRange
from scheduling.rules.checkpoints import checkpoint
from scheduling.rules.text import first_few
from scheduling.simulator.admission.base import Admission, Fix
from scheduling.simulator.admission.claims import missing_claims
from scheduling.simulator.admission.resources import (
    ONE,
    Exact,
    all_containers,
    as_quantity,
    format_exact,
    limits_of,
    requests_of,
    total_limits,
    total_requests,
    with_containers,
    with_resources,
)
from scheduling.simulator.podset import PodSet
from scheduling.simulator.results import Cause


@dataclass(frozen=True, slots=True)
class _Breach:
    rule: str  # "at most 2 cpu"
    found: str  # "has a limit of 3"


def admit(admission: Admission) -> None:
    admission.read(LIMIT_RANGES)
    if not (ranges := _ranges(admission)):
        return
    spec, *others = (_with_defaults(admission.spec, [first, *ranges]) for first in ranges)
    if any(_amounts(other) != _amounts(spec) for other in others):
        names = first_few(each.name for each in ranges)
        sentence = f"The LimitRanges {names} have different defaults, and the API server may use those of any."
        admission.caveat(sentence, voids_yes=True, voids_no=True)
    if _amounts(spec) != _amounts(admission.spec):
        admission.notes.append(f"{admission.pod_set.title} gets default requests or limits from a LimitRange.")
        admission.pod_set = replace(admission.pod_set, spec=spec)


def validate(admission: Admission) -> None:
    if not (ranges := _ranges(admission)):
        return
    _check_defaulted(admission)
    for each in ranges:
        for limit in each.limits:
            checkpoint()
            for subject, requests, limits in _subjects(admission, limit.type):
                if breach := next(_breaches(limit, requests, limits), None):
                    rule = f"requires {breach.rule} for each {limit.type}"
                    sentence = f"The LimitRange {each.name} {rule}, and {subject} {breach.found}."
                    fix = Fix(f"Give {subject} {breach.rule}", _within(admission.pod_set, limit))
                    admission.refuse(Cause.LIMIT_RANGE, sentence, fix)
                    return


def _ranges(admission: Admission) -> list[LimitRange]:
    return sorted(admission.in_namespace(LIMIT_RANGES), key=lambda each: each.name)


def _with_defaults(spec: PodSpec, ranges: list[LimitRange]) -> PodSpec:
    """The first to give a default wins."""
    requests: Quantities = {}
    limits: Quantities = {}
    for each in reversed(ranges):
        checkpoint()
        requests, limits = requests | each.default_requests, limits | each.default_limits
    return with_containers(spec, lambda own: with_resources(own, requests | requests_of(own), limits | limits_of(own)))


def _amounts(spec: PodSpec) -> list[tuple[Exact, Exact]]:
    return [(exact(requests_of(each)), exact(limits_of(each))) for each in all_containers(spec)]


def _check_defaulted(admission: Admission) -> None:
    """The pod is validated after it got its defaults, which may not agree with what it states."""
    spec = admission.spec
    pod_limits = exact(limits_of(spec))
    for container, (requests, limits) in zip(all_containers(spec), _amounts(spec), strict=True):
        for name, limit in limits.items():
            request, whose = requests.get(name, limit), f"the container {container.name}"
            lead = f"With the LimitRange's defaults, {whose} has a limit of {format_exact(name, limit)} {name}"
            if request > limit or (request < limit and not _may_overcommit(name)):
                sentence = f"{lead} and requests {format_exact(name, request)}, which is invalid."
                fixed = replace(admission.pod_set, spec=with_containers(spec, _with_room_for_requests))
                admission.refuse(
                    Cause.LIMIT_RANGE, sentence, Fix(f"Limit {whose} to the {name} that it requests", fixed)
                )
            elif container in spec.containers and limit > pod_limits.get(name, limit):
                sentence = f"{lead}, which is above the pod's own limit."
                admission.refuse(Cause.LIMIT_RANGE, sentence, Fix(f"Give {whose} its own {name} limit"))
    together = total_requests(replace(spec, resources=None))
    for name, request in exact(requests_of(spec)).items():
        if together.get(name, 0) > request:
            sentence = f"With the LimitRange's defaults, its containers request more {name} than the pod does."
            admission.refuse(Cause.LIMIT_RANGE, sentence, Fix(f"Give each container its own {name} request"))


def _may_overcommit(name: str) -> bool:
    return "/" not in name and not name.startswith("hugepages-")


def _with_room_for_requests(container: Container) -> Container:
    requests, limits = exact(requests_of(container)), exact(limits_of(container))
    raised: Quantities = {
        name: as_quantity(request)
        for name, request in requests.items()
        if request > limits.get(name, request) or not _may_overcommit(name)
    }
    return with_resources(container, requests_of(container), limits_of(container) | raised)


def _subjects(admission: Admission, limit_type: str) -> Iterator[tuple[str, Exact, Exact | None]]:
    """What a limit of this type judges, each with its requests and limits."""
    spec, pod_set = admission.spec, admission.pod_set
    if limit_type == "Container":
        for container, (requests, limits) in zip(all_containers(spec), _amounts(spec), strict=True):
            yield f"the container {container.name}", requests, limits
    elif limit_type == "Pod":
        yield "the pod", total_requests(spec), total_limits(spec)
    elif limit_type == "PersistentVolumeClaim":
        missing = missing_claims(admission.state, pod_set, pod_set.replicas or int(pod_set.per_node))
        for name, size in {claim.name: claim.size for _, claim in missing}.items():
            yield f"the claim {name}", {"storage": size * ONE}, None


def _breaches(limit: Limit, requests: Exact, limits: Exact | None) -> Iterator[_Breach]:
    """`limits` is None for a claim, which has only requests."""

    def has(what: str, name: str, amounts: Exact) -> str:
        return f"has a {what} of {format_exact(name, amounts[name])}" if name in amounts else f"has no {name} {what}"

    for name, least in exact(limit.min).items():
        if requests.get(name, -1) < least:
            yield _Breach(f"a request of at least {format_exact(name, least)} {name}", has("request", name, requests))
        if limits and limits.get(name, least) < least:
            yield _Breach(f"a limit of at least {format_exact(name, least)} {name}", has("limit", name, limits))
    for name, most in exact(limit.max).items():
        bound = f"of at most {format_exact(name, most)} {name}"
        if limits is not None and limits.get(name, most + 1) > most:
            yield _Breach(f"a limit {bound}", has("limit", name, limits))
        if requests.get(name, most + 1 if limits is None else 0) > most:
            yield _Breach(f"a request {bound}", has("request", name, requests))
    for name, ratio in exact(limit.max_limit_request_ratio).items() if limits is not None else ():
        request, own = requests.get(name, 0), (limits or {}).get(name, 0)
        # In floating point, as the API server does it.
        if not (request and own) or own / request * 1000 > ratio * 1000 // ONE:
            found = f"{has('request', name, requests)} and {has('limit', name, limits or {})}"
            yield _Breach(f"a {name} limit of at most {ratio / ONE:g} times the request", found)


def _within(pod_set: PodSet, limit: Limit) -> PodSet | None:
    """With its containers brought into the bounds. For a pod or a claim there is no one way to do that."""
    if limit.type != "Container":
        return None
    least, most, ratios = exact(limit.min), exact(limit.max), exact(limit.max_limit_request_ratio)

    def clamped(quantities: Quantities) -> Exact:
        return {
            name: min(max(own, least.get(name, 0)), most.get(name, own + least.get(name, 0)))
            for name, own in exact(quantities).items()
        }

    def within(container: Container) -> Container:
        requests, limits = clamped(requests_of(container)), clamped(limits_of(container))
        for name in ratios.keys() & requests.keys():
            highest = requests[name] * ratios[name] // ONE
            limits[name] = min(limits.get(name, highest), highest)
        spelled: list[Quantities] = [{name: as_quantity(each[name]) for name in each} for each in (requests, limits)]
        return with_resources(container, *spelled)

    return replace(pod_set, spec=with_containers(pod_set.spec, within))
