"""Lease. It is not watched: the probe reads those of a few controllers by name, to see that they are renewed."""

from dataclasses import dataclass
from datetime import datetime

from scheduling.kinds.common.permissions import Feature, Permission
from scheduling.kinds.common.podspec import Shape


class LeaseSpec(Shape, frozen=True):
    holder_identity: str | None = None
    renew_time: datetime | None = None
    lease_duration_seconds: int | None = None

    @property
    def reading(self) -> str:
        """Changes with each renewal. It is stored in `Cluster.timers`."""
        return f"{self.holder_identity} {self.renew_time}"


class LeaseSchema(Shape, frozen=True):
    spec: LeaseSpec = LeaseSpec()


@dataclass(frozen=True, slots=True)
class Lease:
    namespace: str
    name: str
    feature_key: str  # Of the right to read it.
    of_hub: bool = False  # Its holder places work on a hub's members.
    openshift_namespace: str = ""
    component: str = ""  # What holds it, where its name does not say.

    @property
    def title(self) -> str:
        return self.component or self.name

    def paths(self, *, openshift: bool) -> list[str]:
        """Where to look, the likeliest place first."""
        namespaces = list(filter(None, (self.namespace, self.openshift_namespace)))
        return [
            f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/{self.name}"
            for namespace in (reversed(namespaces) if openshift else namespaces)
        ]

    def feature(self, only_with: str = "") -> Feature:
        right = Permission("get", "leases", "coordination.k8s.io", self.name, self.namespace)
        return Feature(self.feature_key, f"Noticing a stopped {self.title}", (right,), only_with=only_with)


CONTROL_PLANE_LEASES = (
    Lease("kube-system", "kube-scheduler", "scheduler", openshift_namespace="openshift-kube-scheduler"),
    Lease(
        "kube-system",
        "kube-controller-manager",
        "controller-manager",
        openshift_namespace="openshift-kube-controller-manager",
    ),
)
