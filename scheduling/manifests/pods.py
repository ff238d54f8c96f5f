"""Reads a pod template's spec, with its requests and limits as they are written."""

from msgspec.structs import replace

from scheduling.kinds.common.podspec import (
    Affinity,
    Container,
    NodeAffinity,
    NodeSelector,
    NodeSelectorTerm,
    PodSpec,
    Requirement,
    Toleration,
)
from scheduling.manifests.documents import Field
from scheduling.rules.selectors import required_node_affinity
from scheduling.simulator.admission.defaults import TOLERATED_FOR_A_WHILE

_TOLERATED_BY_DAEMONS = ("disk-pressure", "memory-pressure", "pid-pressure", "unschedulable")


def read_spec(field: Field) -> PodSpec:
    spec = field.read(PodSpec, PodSpec())
    if not field["hostNetwork"].read(bool, False):
        return spec
    return replace(
        spec,
        containers=tuple(map(_on_host_network, spec.containers, field["containers"])),
        init_containers=tuple(map(_on_host_network, spec.init_containers, field["initContainers"])),
    )


def with_daemon_tolerations(spec: PodSpec, field: Field) -> PodSpec:
    """Those that the DaemonSet controller gives each pod."""
    conditions = _TOLERATED_BY_DAEMONS + (("network-unavailable",) if field["hostNetwork"].read(bool, False) else ())
    added = [Toleration(key, "Exists", effect="NoExecute") for key in TOLERATED_FOR_A_WHILE]
    added += [Toleration(f"node.kubernetes.io/{name}", "Exists", effect="NoSchedule") for name in conditions]
    return replace(spec, tolerations=(*spec.tolerations, *added))


def bound_directly(spec: PodSpec, *, per_node: bool) -> PodSpec:
    """With `nodeName` a pod skips the scheduler. The kubelet still checks room, ports, labels and NoExecute taints.

    The DaemonSet controller checks NoSchedule taints too, before it makes the pod.
    """
    pin = (Requirement("metadata.name", "In", (spec.node_name,)),)
    required = required_node_affinity(spec)
    empty = NodeSelectorTerm()  # It matches no node, but would with the pin in it.
    terms = [term for term in required.node_selector_terms if term != empty] if required else [empty]
    pinned = NodeSelector(tuple(replace(term, match_fields=term.match_fields + pin) for term in terms))
    return replace(
        spec,
        affinity=Affinity(NodeAffinity(pinned)),
        topology_spread_constraints=(),
        tolerations=spec.tolerations + (() if per_node else (Toleration(operator="Exists", effect="NoSchedule"),)),
    )


def _on_host_network(container: Container, field: Field) -> Container:
    """There, every container port is a host port."""
    ports = [
        replace(port, host_port=port.host_port or raw["containerPort"].read(int, 0))
        for port, raw in zip(container.ports, field["ports"], strict=True)
    ]
    return replace(container, ports=tuple(ports))
