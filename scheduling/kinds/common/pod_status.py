"""A pod's status, and the little of it that is cached. Probes, restarts and retries must not change that."""

from datetime import datetime
from sys import intern

from scheduling.kinds.common.meta import Cached, Status, Time, TimedCondition
from scheduling.kinds.common.podspec import ContainerStatus, Resources, Shape
from scheduling.kinds.common.quantities import Quantities

_IMAGE_FAILURES = frozenset(
    (
        "ErrImagePull",
        "ImagePullBackOff",
        "ErrImageNeverPull",
        "InvalidImageName",
        "ImageInspectError",
        "RegistryUnavailable",
        "SignatureValidationFailed",
    )
)
_ROUTINE = ("", "ContainerCreating", "PodInitializing")


class _Waiting(Shape, frozen=True):
    reason: str = ""  # The message is not read: a runtime's error can quote an environment variable.


class _Run(Shape, frozen=True):
    started_at: Time | None = None


class _State(Shape, frozen=True):
    waiting: _Waiting | None = None
    running: _Run | None = None
    terminated: _Run | None = None


class FullContainerStatus(ContainerStatus, frozen=True):
    image: str = ""
    restart_count: int = 0
    state: _State = _State()


class PodStatus(Status, frozen=True):
    conditions: tuple[TimedCondition, ...] = ()
    container_statuses: tuple[FullContainerStatus, ...] = ()
    init_container_statuses: tuple[FullContainerStatus, ...] = ()
    # Of the pod as a whole, from Kubernetes 1.36 by default.
    resources: Resources | None = None
    allocated_resources: Quantities | None = None
    nominated_node_name: str = ""
    start_time: Time | None = None


class Startup(Cached, frozen=True, kw_only=True):
    """How far a bound pod that is still Pending has come."""

    accepted: bool = False  # The kubelet has seen it, and set its `startTime`.
    has_sandbox: bool = False
    initializing: bool = False  # A container of it has run.
    reason: str = ""  # Why a container waits, such as "CreateContainerConfigError". Empty if nothing has failed.
    image: str = ""  # The image that cannot be had, if that is the reason.


class Milestones(Cached, frozen=True, kw_only=True, eq=False):
    """When a pod's sandbox and containers started, by its node's clock.

    Restarts overwrite these times, and are routine. So all milestones are equal, and the cache keeps those that came
    with the pod's last other change, which is usually its start.
    """

    sandbox_at: datetime | None = None
    started_at: datetime | None = None  # Of its last container. None until then, and after a restart.

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Milestones)

    def __hash__(self) -> int:
        return 0


class NotReady(Milestones, frozen=True):
    """Those of a pod that was not Ready when it was decoded. A class costs no memory, and leaves the pod equal."""


def startup_of(status: PodStatus, sandbox_ready: bool) -> Startup:
    containers = status.init_container_statuses + status.container_statuses
    reason = image = ""
    for each in containers:
        if each.state.waiting and each.state.waiting.reason not in _ROUTINE:
            reason = each.state.waiting.reason
            if reason in _IMAGE_FAILURES:
                image = each.image
            break
    ran = any(each.restart_count or each.state.running or each.state.terminated for each in containers)
    return Startup(
        accepted=status.start_time is not None,
        has_sandbox=sandbox_ready or ran or reason in _IMAGE_FAILURES,
        initializing=ran,
        reason=intern("ImagePullBackOff" if reason == "ErrImagePull" else reason),  # They alternate with each retry.
        image=intern(image),
    )


def first_start(status: PodStatus) -> datetime | None:
    latest = None
    for each in status.container_statuses:
        run = each.state.running or each.state.terminated
        if each.restart_count or run is None or run.started_at is None:
            return None
        if latest is None or run.started_at > latest:
            latest = run.started_at
    return latest
