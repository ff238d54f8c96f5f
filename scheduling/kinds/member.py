"""A member cluster as its hub records it. Each type of hub has a kind of its own, which decodes to `Member`."""

from collections.abc import Iterable
from dataclasses import dataclass

from scheduling.kinds.common.kind import Kind
from scheduling.kinds.common.meta import Cached, Condition, Metadata
from scheduling.kinds.common.podspec import Labels
from scheduling.kinds.lease import Lease
from scheduling.kinds.node import Taint

TAINT_KEY = "schedwatch/not-ready"
TAINT_VALUE = "NotReady"


class Member(Cached, frozen=True, kw_only=True):
    flavor: str  # The name of its `HubType`.
    namespace: str = ""
    name: str
    uid: str = ""
    cluster_uid: str = ""  # What the hub records as its identity: usually the uid of its kube-system.
    alias: str = ""  # Another name that the hub has for it.
    servers: tuple[str, ...] = ()
    labels: Labels = {}
    condition: str = ""  # "True", "False", "Unknown", or empty if the hub has not said.
    message: str = ""
    taints: tuple[Taint, ...] = ()

    @property
    def key(self) -> tuple[str, str, str]:
        return self.flavor, self.namespace, self.name

    @property
    def our_effects(self) -> list[str]:
        return [taint.effect for taint in self.taints if taint.key == TAINT_KEY]

    @property
    def tainted(self) -> bool:
        """Whether it carries our taint."""
        return bool(self.our_effects)


@dataclass(frozen=True, slots=True)
class HubType:
    title: str
    members: Kind[Member]
    effects: dict[str, str]  # Each taint effect with what it causes. The first is the mildest, and the default.
    leases: tuple[Lease, ...] = ()  # Of the controllers that place work.
    health_taints: tuple[str, ...] = ()  # The keys with which the hub itself keeps work off an unhealthy member.
    uid_is_certain: bool = False  # A member's `cluster_uid` is always that of its kube-system, and never another id.

    @property
    def name(self) -> str:
        return self.members.name

    @property
    def default_effect(self) -> str:
        return next(iter(self.effects))

    def has_health_taint(self, taints: Iterable[Taint]) -> bool:
        return any(taint.key in self.health_taints for taint in taints)


def foreign_taints(taints: Iterable[Taint]) -> tuple[str, ...]:
    """Those that others have put on a member, and that keep new work off it."""
    return tuple(str(each) for each in taints if each.key != TAINT_KEY and not each.effect.startswith("Prefer"))


def decode_member(
    hub_type: str,
    metadata: Metadata,
    ready: Condition,
    taints: tuple[Taint, ...],
    servers: Iterable[str],
    *,
    cluster_uid: str = "",
    alias: str = "",
) -> Member:
    return Member(
        flavor=hub_type,
        namespace=metadata.namespace,
        name=metadata.name,
        uid=metadata.uid,
        cluster_uid=cluster_uid,
        alias=alias,
        labels=metadata.labels or {},
        servers=tuple(filter(None, servers)),
        condition=ready.status,
        message="" if ready.status == "True" else (ready.message or ready.reason)[:500],
        taints=taints,
    )
