"""What one pod takes from its node, by kube-scheduler's formulas. They differ only for a pod that is being resized."""

from collections.abc import Callable, Iterable, Mapping

from scheduling.kinds.common.podspec import Container, ContainerStatus, PodSpec, Resources
from scheduling.kinds.common.quantities import Amounts, exact, nonzero, rounded_up, total

TOTALS_SINCE = 37  # From this minor version on, a resize is judged by the pod's totals and not for each container.

_Exact = dict[str, int]  # In billionths.
_NO_STATUS = ContainerStatus()


def pod_requests(
    spec: PodSpec,
    statuses: Iterable[ContainerStatus] = (),
    *,
    resize_infeasible: bool = False,
    pod_status: ContainerStatus = _NO_STATUS,
    by_totals: bool = False,
) -> Amounts:
    """The pod's requests, its one `pods` slot included. Without statuses, resizes are left out.

    `pod_status` has the resources of the pod as a whole, which only a server that can resize those reports.
    """
    formula = _by_totals if by_totals else _by_container
    request = formula(spec, {each.name: each for each in statuses}, pod_status, resize_infeasible)
    return nonzero(rounded_up(total((request, exact(spec.overhead or {}))))) | {"pods": 1}


def exact_requests(spec: PodSpec) -> _Exact:
    """Without resizes, and before the scheduler rounds them up."""
    return total((_by_container(spec, {}, _NO_STATUS, False), exact(spec.overhead or {})))


def is_as_specified(spec: PodSpec, statuses: Iterable[ContainerStatus]) -> bool:
    """Whether no container's status says anything else than its spec. Both formulas then give one result."""
    wanted = {each.name: each.resources and each.resources.requests for each in spec.containers + spec.init_containers}
    return all(
        reported is None or reported == wanted.get(each.name)
        for each in statuses
        for reported in (each.allocated_resources, each.resources and each.resources.requests)
    )


def _by_container(
    spec: PodSpec, statuses: Mapping[str, ContainerStatus], pod_status: ContainerStatus, infeasible: bool
) -> _Exact:
    def running(container: Container) -> _Exact:
        return _effective(container.resources, statuses.get(container.name, _NO_STATUS), infeasible)

    request = _aggregate(spec, running, _specified)
    if spec.resources:
        own = _effective(spec.resources, pod_status, infeasible)
        request |= {name: own.get(name, 0) for name in _at_pod_level(_requests(spec.resources))}
    return request


def _by_totals(
    spec: PodSpec, statuses: Mapping[str, ContainerStatus], pod_status: ContainerStatus, infeasible: bool
) -> _Exact:
    def allocated(container: Container) -> _Exact:
        reported = statuses.get(container.name, _NO_STATUS).allocated_resources
        return exact(reported) if reported else {} if infeasible else _specified(container)

    def actuated(container: Container) -> _Exact:
        return _requests(statuses.get(container.name, _NO_STATUS).resources) or allocated(container)

    totals = [exact(pod_status.allocated_resources or {}), _requests(pod_status.resources)]
    if not all(totals):
        totals = [_aggregate(spec, each, each) for each in (allocated, actuated)]
    request = _largest(*totals, {} if infeasible else _aggregate(spec, _specified, _specified))
    if _at_pod_level(_requests(spec.resources)):
        request |= _at_pod_level(_effective(spec.resources, pod_status, infeasible))
    return request


def _aggregate(
    spec: PodSpec, running: Callable[[Container], _Exact], starting: Callable[[Container], _Exact]
) -> _Exact:
    """`running` gives the requests of a container or sidecar, and `starting` those of a plain init container."""
    sidecars: _Exact = {}
    startup: _Exact = {}
    for container in spec.init_containers:
        if container.restart_policy == "Always":
            sidecars = total((sidecars, running(container)))
        else:
            startup = _largest(startup, total((sidecars, starting(container))))
    return _largest(total((sidecars, *map(running, spec.containers))), startup)


def _effective(wanted: Resources | None, status: ContainerStatus, infeasible: bool) -> _Exact:
    if status.resources is None:
        return _requests(wanted)
    reported = _requests(status.resources), exact(status.allocated_resources or {})
    return _largest({} if infeasible else _requests(wanted), *reported)


def _specified(container: Container) -> _Exact:
    return _requests(container.resources)


def _requests(resources: Resources | None) -> _Exact:
    return exact(resources.requests) if resources and resources.requests else {}


def _largest(*parts: Mapping[str, int]) -> _Exact:
    result: _Exact = {}
    for part in parts:
        for name, value in part.items():
            if value > result.get(name, 0):
                result[name] = value
    return result


def _at_pod_level(values: _Exact) -> _Exact:
    return {name: value for name, value in values.items() if name in ("cpu", "memory") or name.startswith("hugepages-")}
