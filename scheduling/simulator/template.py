"""What admission needs from a manifest beyond the pod's spec. It is worked out there, so no env value travels."""

from typing import Literal

from msgspec import Struct

from scheduling.kinds.common.messages import CreateCause
from scheduling.kinds.common.podspec import Labels
from scheduling.kinds.common.security import SecuredPod
from scheduling.rules.pod_security import Violation

QUEUE_GROUP = "kueue.x-k8s.io"
QUEUE_LABEL = f"{QUEUE_GROUP}/queue-name"
ADMITTED_LABEL = f"{QUEUE_GROUP}/local-queue-name"  # On the pods of a Job that a queue has let through.


class DryRun(Struct, frozen=True):
    """What one cluster's API server said to the workload and to one of its pods."""

    # With "admitted", the pod set's spec is the one that it would store. "failed" means that we could not ask.
    outcome: Literal["admitted", "over_quota", "refused", "no_namespace", "failed"]
    message: str = ""
    cause: CreateCause = "refused"
    outdated: bool = False  # Applying the manifest changes the rules by which it answered.

    @property
    def modelled(self) -> bool:
        """Whether the refusal is one that the steps of admission can foresee."""
        classes = "no PriorityClass with name" in self.message or "pod rejected: RuntimeClass" in self.message
        return self.cause in ("quota", "limit_range", "pod_security") or (self.cause == "refused" and classes)


class Template(Struct, frozen=True, kw_only=True, omit_defaults=True):
    violations: tuple[Violation, ...] = ()
    secured_pod: SecuredPod | None = None  # Without its volumes. Injected containers are judged as a part of it.
    states_priority: bool = False  # Even 0 must then equal its class's.
    states_suspend: bool = False  # Otherwise applying a Job leaves it suspended, or not.
    workload_labels: Labels = {}  # Of the object that holds the template.
    job_labels: Labels = {}  # Of the Jobs that a CronJob makes.
    queue_annotations: tuple[str, ...] = ()  # The keys of those that a queue reads, on the object or its template.
    declined_sidecars: tuple[str, ...] = ()  # How the names begin of containers whose injection it opts out of.
    in_pod_group: bool = False  # By an annotation.
    has_bind_mount_options: bool = False
    dry_run: DryRun | None = None
