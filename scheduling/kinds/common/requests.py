"""What one pod takes from its node, by the formula of kube-scheduler 1.34."""

from collections.abc import Iterable, Mapping

from scheduling.kinds.common.podspec import Container, ContainerStatus, PodSpec, Resources
from scheduling.kinds.common.quantities import Amounts, exact, nonzero, rounded_up, total


def pod_requests(
    spec: PodSpec, statuses: Iterable[ContainerStatus] = (), *, resize_infeasible: bool = False
) -> Amounts:
    """The pod's requests, its one `pods` slot included. Without statuses, resizes are left out."""
    exact_values = exact_requests(spec, statuses, resize_infeasible=resize_infeasible)
    return nonzero(rounded_up(exact_values)) | {"pods": 1}


def exact_requests(
    spec: PodSpec, statuses: Iterable[ContainerStatus] = (), *, resize_infeasible: bool = False
) -> dict[str, int]:
    """In billionths, before the scheduler rounds them up."""
    resized = {status.name: status for status in statuses if status.resources is not None}

    def running(container: Container) -> dict[str, int]:
        status = resized.get(container.name)
        if status is None:
            return _requests(container.resources)
        wanted = {} if resize_infeasible else _requests(container.resources)
        return _largest(wanted, _requests(status.resources), exact(status.allocated_resources or {}))

    sidecars: dict[str, int] = {}
    startup: dict[str, int] = {}
    for container in spec.init_containers:
        if container.restart_policy == "Always":
            sidecars = total((sidecars, running(container)))
        else:
            startup = _largest(startup, total((sidecars, _requests(container.resources))))
    request = _largest(total((sidecars, *map(running, spec.containers))), startup)
    request |= {name: value for name, value in _requests(spec.resources).items() if _set_at_pod_level(name)}
    return total((request, exact(spec.overhead or {})))


def _requests(resources: Resources | None) -> dict[str, int]:
    return exact(resources.requests) if resources and resources.requests else {}


def _largest(*parts: Mapping[str, int]) -> dict[str, int]:
    result: dict[str, int] = {}
    for part in parts:
        for name, value in part.items():
            if value > result.get(name, 0):
                result[name] = value
    return result


def _set_at_pod_level(name: str) -> bool:
    return name in ("cpu", "memory") or name.startswith("hugepages-")
