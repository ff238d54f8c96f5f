"""ReplicaSet, StatefulSet, DaemonSet and Job. Old revisions and a CronJob's finished Jobs are left out of the cache."""

import math
from collections.abc import Callable
from functools import partial
from sys import intern
from typing import Any

from msgspec import field

from scheduling.kinds.common.kind import Kind
from scheduling.kinds.common.meta import Cached, Condition, Object, Status
from scheduling.kinds.common.podspec import Shape
from scheduling.kinds.common.revision import Revision, RevisionSchema, read_revision
from scheduling.kinds.common.security import pack_security

_JOB_ENDINGS = {
    "Complete": "completed",
    "SuccessCriteriaMet": "completed",
    "Failed": "failed",
    "FailureTarget": "failed",
}


class _RollingUpdate(Shape, frozen=True):
    max_surge: int | str = 0
    partition: int = 0


class _UpdateStrategy(Shape, frozen=True):
    type: str = ""
    rolling_update: _RollingUpdate = _RollingUpdate()


class _Ordinals(Shape, frozen=True):
    start: int = 0


class _FailureRule(Shape, frozen=True):
    action: str = ""
    on_pod_conditions: tuple[Condition, ...] = ()


class _FailurePolicy(Shape, frozen=True):
    rules: tuple[_FailureRule, ...] = ()


class _Spec(RevisionSchema, frozen=True):
    update_strategy: _UpdateStrategy = _UpdateStrategy()
    replicas: int = 1
    parallelism: int = 1
    suspend: bool = False
    ordinals: _Ordinals = _Ordinals()
    backoff_limit: int = 6
    backoff_limit_per_index: int | None = None
    pod_replacement_policy: str = ""
    pod_failure_policy: _FailurePolicy = _FailurePolicy()


class _Status(Status, frozen=True):
    replicas: int = 0
    ready_replicas: int = 0
    update_revision: str = ""
    updated_number_scheduled: int = 0
    desired_number_scheduled: int = 0
    current_number_scheduled: int = 0
    active: int = 0
    succeeded: int = 0
    failed: int = 0


class ControllerSchema(Object, frozen=True):
    """The fields of all four kinds. Of the template we keep digests and security settings, and no env value."""

    spec: _Spec = field(default_factory=_Spec)
    status: _Status = field(default_factory=_Status)


class Controller(Cached, frozen=True, kw_only=True):
    kind: str
    namespace: str
    name: str
    uid: str = ""
    missing: int  # The pods that it lacks. That alone is no trouble: it may be about to create them.
    # Its own controller, such as a Deployment or CronJob. Empty if it has none.
    owner_kind: str = ""
    owner_name: str = ""
    revision: Revision = Revision()
    containers: tuple[str, ...] = ()  # The names in its template, with the init containers.
    packed_security: bytes = b""  # Of its template. Read it with `unpack_security`.
    replicas: int = 0  # How many pods it wants.
    not_ready: int = 0  # Of the pods that a ReplicaSet or StatefulSet has.
    update_revision: str = ""  # The `controller-revision-hash` of a StatefulSet's newest template.
    partition: int = 0  # A StatefulSet makes the pods before it from the template that they have.
    first_ordinal: int = 0
    ordered: bool = False  # A StatefulSet that makes a pod only while all before it are Ready.
    retries: int | None = None  # How many more evicted pods a Job replaces before it fails. None if it ignores them.
    updated: int = 0  # How many of a DaemonSet's pods have its newest template.
    surge: int = 0  # How many new pods a DaemonSet's rollout wants beside old ones. It may have them already.
    succeeded: int = 0  # Of a Job.
    suspended: bool = False  # Of a Job.
    replaces_only_failed: bool = False  # A Job that makes no pod in place of one that is still terminating.
    ending: str = ""  # "completed" or "failed", for a Job that starts no more pods, or a Pod that has finished.

    @property
    def stuck(self) -> bool:
        return self.missing > 0 or self.surge > 0

    @property
    def workload(self) -> tuple[str, str]:
        """The kind and name of what its user applied."""
        if self.owner_kind in ("Deployment", "CronJob"):
            return self.owner_kind, self.owner_name
        return self.kind, self.name


def _controller(kind: str, item: ControllerSchema, wanted: int, present: int, **fields: Any) -> Controller | None:
    metadata = item.metadata
    owner = next((each for each in metadata.owner_references if each.controller), None)
    # Nobody applies what another controller made, so once it wants no pods it has no bearing on anything.
    if metadata.deletion_timestamp or (wanted <= 0 and (owner or kind == "ReplicaSet")):
        return None
    revision, containers = read_revision(kind, item.spec)
    claims = [(each.metadata or {}).get("name", "") for each in item.spec.volume_claim_templates]
    return Controller(
        kind=kind,
        namespace=intern(metadata.namespace),
        name=metadata.name,
        uid=metadata.uid,
        missing=max(0, wanted - present),
        owner_kind=intern(owner.kind) if owner else "",
        owner_name=owner.name if owner else "",
        revision=revision,
        containers=tuple(map(intern, containers)),
        packed_security=pack_security(item.spec.template, claims),
        replicas=wanted,
        **fields,
    )


def _replicated(kind: str, item: ControllerSchema) -> Controller | None:
    spec, status = item.spec, item.status
    return _controller(
        kind,
        item,
        spec.replicas,
        status.replicas,
        not_ready=status.replicas - status.ready_replicas,
        update_revision=status.update_revision,
        partition=spec.update_strategy.rolling_update.partition,
        first_ordinal=spec.ordinals.start,
        ordered=kind == "StatefulSet" and spec.pod_management_policy != "Parallel",
    )


def _decode_daemon_set(item: ControllerSchema) -> Controller | None:
    status = item.status
    wanted, present = status.desired_number_scheduled, status.current_number_scheduled
    updated, strategy = status.updated_number_scheduled, item.spec.update_strategy
    surge = strategy.rolling_update.max_surge if strategy.type == "RollingUpdate" else 0
    if isinstance(surge, str):
        surge = math.ceil(wanted * int(surge.removesuffix("%")) / 100)
    return _controller("DaemonSet", item, wanted, present, updated=updated, surge=max(0, min(surge, present - updated)))


def _decode_job(item: ControllerSchema) -> Controller | None:
    spec, status = item.spec, item.status
    ending = next((word for name, word in _JOB_ENDINGS.items() if status.condition(name).status == "True"), "")
    wanted = 0 if spec.suspend or ending else active_pods(spec.parallelism, spec.completions, status.succeeded)
    return _controller(
        "Job",
        item,
        wanted,
        status.active,
        succeeded=status.succeeded,
        ending=ending,
        retries=_retries(spec, status),
        suspended=spec.suspend,
        replaces_only_failed=spec.pod_replacement_policy == "Failed" or bool(spec.pod_failure_policy.rules),
    )


def _retries(spec: _Spec, status: _Status) -> int | None:
    """An evicted pod counts as a failure, unless the first rule for its DisruptionTarget condition says otherwise."""
    rules = spec.pod_failure_policy.rules
    actions = (rule.action for rule in rules if any(each.type == "DisruptionTarget" for each in rule.on_pod_conditions))
    if (action := next(actions, "Count")) == "Ignore":
        return None
    if action != "Count" or spec.backoff_limit_per_index == 0:
        return 0
    return max(0, spec.backoff_limit - status.failed)


def active_pods(parallelism: int, completions: int | None, succeeded: int) -> int:
    """How many pods a Job runs at once. A work queue starts no pod after its first success."""
    if completions is None:
        return 0 if succeeded else parallelism
    return max(0, min(parallelism, completions - succeeded))


def _kind(name: str, group: str, decode: Callable[[ControllerSchema], Controller | None]) -> Kind[Controller]:
    return Kind(
        name=name,
        group=group,
        plural=name.replace("_", ""),
        schema=ControllerSchema,
        decode=decode,
        discovered=False,
    )


REPLICA_SETS = _kind("replica_sets", "apps", partial(_replicated, "ReplicaSet"))
STATEFUL_SETS = _kind("stateful_sets", "apps", partial(_replicated, "StatefulSet"))
DAEMON_SETS = _kind("daemon_sets", "apps", _decode_daemon_set)
JOBS = _kind("jobs", "batch", _decode_job)
CONTROLLER_KINDS = (REPLICA_SETS, STATEFUL_SETS, DAEMON_SETS, JOBS)
