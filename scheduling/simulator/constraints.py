"""The parts of a pod spec that restrict where the pod may run."""

from scheduling.kinds.common.podspec import NodeSelector, PodAffinityTerm, PodSpec, Port, SpreadConstraint

ANY_ADDRESS = "0.0.0.0"


def required_node_affinity(spec: PodSpec) -> NodeSelector | None:
    return spec.affinity.node_affinity.required if spec.affinity and spec.affinity.node_affinity else None


def affinity_terms(spec: PodSpec) -> tuple[PodAffinityTerm, ...]:
    return spec.affinity.pod_affinity.required if spec.affinity and spec.affinity.pod_affinity else ()


def anti_affinity_terms(spec: PodSpec) -> tuple[PodAffinityTerm, ...]:
    return spec.affinity.pod_anti_affinity.required if spec.affinity and spec.affinity.pod_anti_affinity else ()


def hard_constraints(spec: PodSpec) -> list[SpreadConstraint]:
    return [each for each in spec.topology_spread_constraints if each.when_unsatisfiable == "DoNotSchedule"]


def host_ports(spec: PodSpec) -> list[Port]:
    """A plain init container's ports do not count: it has ended before the pod runs."""
    sidecars = [container for container in spec.init_containers if container.restart_policy == "Always"]
    return [
        Port(port.host_port, port.host_ip or ANY_ADDRESS, port.protocol or "TCP")
        for container in (*spec.containers, *sidecars)
        for port in container.ports
        if port.host_port > 0
    ]
