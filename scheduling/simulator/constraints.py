"""The parts of a pod spec that restrict where the pod may run."""

from scheduling.kinds.common.podspec import Labels, PodAffinityTerm, PodSpec, Port, SpreadConstraint
from scheduling.rules.selectors import Selector, equalities, flattened

ANY_ADDRESS = "0.0.0.0"


def affinity_terms(spec: PodSpec) -> tuple[PodAffinityTerm, ...]:
    return spec.affinity.pod_affinity.required if spec.affinity and spec.affinity.pod_affinity else ()


def anti_affinity_terms(spec: PodSpec) -> tuple[PodAffinityTerm, ...]:
    return spec.affinity.pod_anti_affinity.required if spec.affinity and spec.affinity.pod_anti_affinity else ()


def preferred_terms(spec: PodSpec) -> list[tuple[PodAffinityTerm, int]]:
    """Each with its weight, which is negative for anti-affinity."""
    both = ((spec.affinity.pod_affinity, 1), (spec.affinity.pod_anti_affinity, -1)) if spec.affinity else ()
    return [(each.pod_affinity_term, sign * each.weight) for part, sign in both if part for each in part.preferred]


def scored_terms(spec: PodSpec) -> list[tuple[PodAffinityTerm, int]]:
    """The terms with which a running pod draws others to it, or away. Its required affinity weighs 1."""
    return [*preferred_terms(spec), *((term, 1) for term in affinity_terms(spec))] if spec.affinity else []


def hard_constraints(spec: PodSpec) -> list[SpreadConstraint]:
    return [each for each in spec.topology_spread_constraints if each.when_unsatisfiable == "DoNotSchedule"]


def spread_selector(constraint: SpreadConstraint, own: Labels) -> Selector:
    """The API server merges `matchLabelKeys` since 1.34; before, only the scheduler did."""
    selector = flattened(constraint.label_selector)
    merged = equalities({key: own[key] for key in constraint.match_label_keys if key in own})
    return None if selector is None else selector + merged


def host_ports(spec: PodSpec) -> list[Port]:
    """A plain init container's ports do not count: it has ended before the pod runs."""
    sidecars = [container for container in spec.init_containers if container.restart_policy == "Always"]
    return [
        Port(port.host_port, port.host_ip or ANY_ADDRESS, port.protocol or "TCP")
        for container in (*spec.containers, *sidecars)
        for port in container.ports
        if port.host_port > 0
    ]


def clash(one: Port, other: Port) -> bool:
    same_address = one.host_ip == other.host_ip or ANY_ADDRESS in (one.host_ip, other.host_ip)
    return same_address and (one.protocol, one.host_port) == (other.protocol, other.host_port)
