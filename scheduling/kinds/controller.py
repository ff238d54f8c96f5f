"""ReplicaSet, StatefulSet, DaemonSet and Job. Only those that lack pods are cached, so old revisions take no memory."""

from collections.abc import Callable

from msgspec import field

from scheduling.kinds.common.kind import Kind
from scheduling.kinds.common.meta import Cached, Object, Status
from scheduling.kinds.common.podspec import Shape

_JOB_ENDINGS = ("Complete", "Failed", "FailureTarget", "SuccessCriteriaMet")


class _Spec(Shape, frozen=True):
    replicas: int = 1
    parallelism: int = 1
    completions: int | None = None
    suspend: bool = False


class _Status(Status, frozen=True):
    replicas: int = 0
    desired_number_scheduled: int = 0
    current_number_scheduled: int = 0
    active: int = 0
    succeeded: int = 0


class ControllerSchema(Object, frozen=True):
    """The fields of all four kinds. The pod template is skipped, so no env value is ever read."""

    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)


class Controller(Cached, frozen=True, kw_only=True):
    """A controller that has fewer pods than it wants. That alone is no trouble: it may be about to create them."""

    kind: str
    namespace: str
    name: str
    uid: str = ""
    missing: int
    # Its own controller, such as a Deployment or CronJob. Empty if it has none.
    owner_kind: str = ""
    owner_name: str = ""

    @property
    def stuck(self) -> bool:
        return True

    @property
    def workload(self) -> tuple[str, str]:
        """The kind and name of what its user applied."""
        if self.owner_kind in ("Deployment", "CronJob"):
            return self.owner_kind, self.owner_name
        return self.kind, self.name


def _lacking(kind: str, item: ControllerSchema, missing: int) -> Controller | None:
    metadata = item.metadata
    if missing <= 0 or metadata.deletion_timestamp:
        return None
    owner = next((each for each in metadata.owner_references if each.controller), None)
    return Controller(
        kind=kind,
        namespace=metadata.namespace,
        name=metadata.name,
        uid=metadata.uid,
        missing=missing,
        owner_kind=owner.kind if owner else "",
        owner_name=owner.name if owner else "",
    )


def _decode_replica_set(item: ControllerSchema) -> Controller | None:
    return _lacking("ReplicaSet", item, item.spec.replicas - item.status.replicas)


def _decode_stateful_set(item: ControllerSchema) -> Controller | None:
    return _lacking("StatefulSet", item, item.spec.replicas - item.status.replicas)


def _decode_daemon_set(item: ControllerSchema) -> Controller | None:
    return _lacking("DaemonSet", item, item.status.desired_number_scheduled - item.status.current_number_scheduled)


def _decode_job(item: ControllerSchema) -> Controller | None:
    spec, status = item.spec, item.status
    if spec.suspend or any(each.type in _JOB_ENDINGS and each.status == "True" for each in status.conditions):
        return None
    if spec.completions is not None:
        wanted = min(spec.parallelism, spec.completions - status.succeeded)
    else:  # A work queue starts no pod after its first success.
        wanted = 0 if status.succeeded else spec.parallelism
    return _lacking("Job", item, wanted - status.active)


def _kind(name: str, group: str, decode: Callable[[ControllerSchema], Controller | None]) -> Kind[Controller]:
    return Kind(
        name=name,
        group=group,
        plural=name.replace("_", ""),
        schema=ControllerSchema,
        decode=decode,
        discovered=False,
    )


CONTROLLER_KINDS = (
    _kind("replica_sets", "apps", _decode_replica_set),
    _kind("stateful_sets", "apps", _decode_stateful_set),
    _kind("daemon_sets", "apps", _decode_daemon_set),
    _kind("jobs", "batch", _decode_job),
)
