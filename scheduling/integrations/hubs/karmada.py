"""Karmada, whose members are Clusters."""

from scheduling.kinds.common.kind import Kind
from scheduling.kinds.common.meta import Object, Status
from scheduling.kinds.common.podspec import Shape
from scheduling.kinds.lease import Lease
from scheduling.kinds.member import HubType, Member, decode_member
from scheduling.kinds.node import Taint


class _Spec(Shape, frozen=True):
    taints: tuple[Taint, ...] = ()
    id: str = ""
    api_endpoint: str = ""


class _Schema(Object, frozen=True):
    spec: _Spec = _Spec()
    status: Status = Status()


def _decode(item: _Schema) -> Member:
    spec, ready = item.spec, item.status.condition("Ready")
    return decode_member("karmada", item.metadata, ready, spec.taints, [spec.api_endpoint], cluster_uid=spec.id)


KARMADA = HubType(
    title="Karmada",
    members=Kind(
        name="karmada",
        group="cluster.karmada.io",
        versions=("v1alpha1",),
        plural="clusters",
        schema=_Schema,
        decode=_decode,
    ),
    leases=tuple(
        Lease("karmada-system", name, name, of_hub=True) for name in ("karmada-scheduler", "karmada-controller-manager")
    ),
    health_taints=("cluster.karmada.io/not-ready", "cluster.karmada.io/unreachable"),
    uid_is_certain=True,
    effects={
        "NoSchedule": (
            "Blocks new placements. Workloads that are already placed on the member stay, and Karmada still sends "
            "them new replicas and images there. To move them, use NoExecute with the hub's failover on, or exclude "
            "the member in their PropagationPolicy."
        ),
        "NoExecute": "Blocks new placements, and evicts existing ones if the hub has failover turned on.",
    },
)
