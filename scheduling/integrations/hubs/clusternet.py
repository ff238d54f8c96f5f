"""Clusternet, whose members are ManagedClusters."""

from msgspec import field

from scheduling.kinds.common.interning import labels_of
from scheduling.kinds.common.kind import Kind
from scheduling.kinds.common.meta import Object, Status
from scheduling.kinds.common.podspec import Shape
from scheduling.kinds.lease import Lease
from scheduling.kinds.member import HubType, Member, decode_member
from scheduling.kinds.node import Taint


class _Spec(Shape, frozen=True):
    taints: tuple[Taint, ...] = ()


class _Status(Status, frozen=True):
    apiserver_url: str = field(default="", name="apiserverURL")


class _Schema(Object, frozen=True):
    spec: _Spec = _Spec()
    status: _Status = _Status()


def _decode(item: _Schema) -> Member:
    alias = labels_of(item.metadata).get("clusters.clusternet.io/cluster-name", "")
    ready = item.status.condition("Ready")
    return decode_member("clusternet", item.metadata, ready, item.spec.taints, [item.status.apiserver_url], alias=alias)


CLUSTERNET = HubType(
    title="Clusternet",
    members=Kind(
        name="clusternet",
        group="clusters.clusternet.io",
        versions=("v1beta1",),
        plural="managedclusters",
        schema=_Schema,
        decode=_decode,
    ),
    leases=tuple(
        Lease("clusternet-system", name, name, of_hub=True)
        for name in ("clusternet-scheduler", "clusternet-controller-manager")
    ),
    health_taints=("clusters.clusternet.io/unschedulable",),
    effects={
        "PreferNoSchedule": (
            "Only lowers the member's score. Replication subscriptions still deploy to it. It is not written while a "
            "subscription with schedulingBySubGroup is bound to the member, since that one would be undeployed."
        ),
        "NoSchedule": "Blocks new work. Replication subscriptions drop the member, which undeploys running workloads.",
        "NoExecute": "Blocks new work. Replication subscriptions drop the member, which undeploys running workloads.",
    },
)
