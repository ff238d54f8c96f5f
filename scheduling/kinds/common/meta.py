"""The metadata and status fields that every kind has, and the base of the cached structs."""

from datetime import UTC, datetime
from sys import intern
from typing import Annotated

from msgspec import Meta, Struct, field

from scheduling.kinds.common.podspec import Labels, Shape

PROTECT_ANNOTATION = "schedwatch/protect"

Time = Annotated[datetime, Meta(tz=True)]


class Cached(Struct, frozen=True, gc=False, kw_only=True):
    """An object as the cache holds it: only what can affect scheduling, so that equal means "nothing changed".

    Equal label sets, specs and amounts are shared between instances: never change their dicts.
    """


class Unreadable(Cached, frozen=True, kw_only=True):
    """An object that exists but could not be decoded."""

    kind: str  # The plural, such as "pods".
    namespace: str
    name: str
    uid: str = ""
    problem: str


class Annotations(Shape, frozen=True):
    """The annotations that are read. Naming them lets the parser skip all others, which can be large."""

    protect: str = field(default="", name=PROTECT_ANNOTATION)
    reservation: str | None = field(default=None, name="scheduling.koordinator.sh/reservation-allocated")
    bind_completed: str | None = field(default=None, name="pv.kubernetes.io/bind-completed")
    selected_node: str = field(default="", name="volume.kubernetes.io/selected-node")
    # Kubernetes still puts it before `storageClassName`.
    storage_class: str | None = field(default=None, name="volume.beta.kubernetes.io/storage-class")
    default_class: str = field(default="", name="storageclass.kubernetes.io/is-default-class")
    networks: str = field(default="", name="k8s.v1.cni.cncf.io/networks")
    default_network: str = field(default="", name="v1.multus-cni.io/default-network")
    pod_group: str = field(default="", name="scheduling.k8s.io/group-name")
    gang: str = field(default="", name="gang.scheduling.koordinator.sh/name")

    def storage_class_or(self, named: str) -> str:
        return intern(named if self.storage_class is None else self.storage_class)

    @property
    def protected(self) -> bool:
        return self.protect.strip().lower() == "true"


class OwnerReference(Shape, frozen=True):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool = False


class Identity(Shape, frozen=True):
    namespace: str = ""
    name: str = ""
    uid: str = ""
    resource_version: str = ""

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


class Metadata(Identity, frozen=True):
    creation_timestamp: Time = datetime.min.replace(tzinfo=UTC)
    deletion_timestamp: Time | None = None
    labels: Labels | None = None
    annotations: Annotations = Annotations()
    owner_references: tuple[OwnerReference, ...] = ()
    finalizers: tuple[str, ...] = ()
    generation: int = 0


class Identified(Shape, frozen=True):
    """All that is needed to name an object that cannot be decoded."""

    metadata: Identity = Identity()


class Object(Shape, frozen=True):
    metadata: Metadata


class Condition(Shape, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""


class TimedCondition(Condition, frozen=True):
    last_transition_time: Time | None = None


class Status(Shape, frozen=True):
    phase: str = ""
    conditions: tuple[Condition, ...] = ()

    def condition(self, kind: str) -> Condition:
        return next((condition for condition in self.conditions if condition.type == kind), Condition())
