"""Open Cluster Management, whose members are ManagedClusters."""

from scheduling.kinds.common.kind import Kind
from scheduling.kinds.common.meta import Object, Status
from scheduling.kinds.common.podspec import Shape
from scheduling.kinds.lease import Lease
from scheduling.kinds.member import HubType, Member, decode_member
from scheduling.kinds.node import Taint


class _ClientConfig(Shape, frozen=True):
    url: str = ""


class _Spec(Shape, frozen=True):
    taints: tuple[Taint, ...] = ()
    managed_cluster_client_configs: tuple[_ClientConfig, ...] = ()


class _ClusterClaim(Shape, frozen=True):
    name: str = ""
    value: str = ""


class _Status(Status, frozen=True):
    cluster_claims: tuple[_ClusterClaim, ...] = ()


class _Schema(Object, frozen=True):
    spec: _Spec = _Spec()
    status: _Status = _Status()


def _decode(item: _Schema) -> Member:
    ready = item.status.condition("ManagedClusterConditionAvailable")
    servers = [each.url for each in item.spec.managed_cluster_client_configs]
    uid = {claim.name: claim.value for claim in item.status.cluster_claims}.get("id.k8s.io", "")
    return decode_member("ocm", item.metadata, ready, item.spec.taints, servers, cluster_uid=uid)


OCM = HubType(
    title="Open Cluster Management",
    members=Kind(
        name="ocm",
        group="cluster.open-cluster-management.io",
        versions=("v1",),
        plural="managedclusters",
        schema=_Schema,
        decode=_decode,
    ),
    leases=tuple(
        Lease("open-cluster-management-hub", name, f"ocm-{job}", of_hub=True, component=f"OCM {job} controller")
        for job, name in (("placement", "placement-lock"), ("registration", "registration-controller-lock"))
    ),
    health_taints=("cluster.open-cluster-management.io/unavailable", "cluster.open-cluster-management.io/unreachable"),
    effects={
        "NoSelectIfNew": "Blocks placements that have not already chosen the member.",
        "NoSelect": "Blocks new placements and drops existing decisions, so workloads leave the member.",
        "PreferNoSelect": "Only marks the member. Placements ignore it.",
    },
)
