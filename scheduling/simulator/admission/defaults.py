"""The defaults that every API server gives a pod."""

from msgspec.structs import replace

from scheduling.kinds.common.podspec import (
    Container,
    Labels,
    LabelSelector,
    PodAffinity,
    PodAffinityTerm,
    PodSpec,
    Requirement,
    Toleration,
)
from scheduling.simulator.podset import PodSet
from scheduling.simulator.state.cluster import ClusterState

TOLERATED_FOR_A_WHILE = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")


def admit(state: ClusterState, pod_set: PodSet) -> PodSet:
    spec, labels = with_default_requests(pod_set.spec), pod_set.labels
    spec = replace(
        spec,
        scheduler_name=spec.scheduler_name or "default-scheduler",
        tolerations=spec.tolerations + _default_tolerations(spec.tolerations),
        affinity=spec.affinity
        and replace(
            spec.affinity,
            pod_affinity=_with_label_keys(spec.affinity.pod_affinity, labels),
            pod_anti_affinity=_with_label_keys(spec.affinity.pod_anti_affinity, labels),
        ),
    )
    return replace(pod_set, spec=spec)


def with_default_requests(spec: PodSpec) -> PodSpec:
    """A limit without a request is also the request. The pod's own limit is so only if no container asks for it."""
    containers, init_containers = (tuple(map(_defaulted, each)) for each in (spec.containers, spec.init_containers))
    own = spec.resources
    if own and own.limits:
        asked = {
            name for each in (*containers, *init_containers) if each.resources for name in each.resources.requests or ()
        }
        limits = {
            name: limit for name, limit in own.limits.items() if name not in asked or name.startswith("hugepages-")
        }
        own = replace(own, requests=limits | (own.requests or {}))
    return replace(spec, containers=containers, init_containers=init_containers, resources=own)


def _defaulted(container: Container) -> Container:
    own = container.resources
    if not (own and own.limits):
        return container
    return replace(container, resources=replace(own, requests=own.limits | (own.requests or {})))


def _default_tolerations(own: tuple[Toleration, ...]) -> tuple[Toleration, ...]:
    return tuple(
        Toleration(key, "Exists", effect="NoExecute")
        for key in TOLERATED_FOR_A_WHILE
        if not any(each.key in ("", key) and each.effect in ("", "NoExecute") for each in own)
    )


def _with_label_keys(affinity: PodAffinity | None, labels: Labels) -> PodAffinity | None:
    return affinity and PodAffinity(tuple(_merged(term, labels) for term in affinity.required))


def _merged(term: PodAffinityTerm, labels: Labels) -> PodAffinityTerm:
    """With `matchLabelKeys` and `mismatchLabelKeys` written into its selector."""
    if term.label_selector is None:
        return term
    extra = tuple(
        Requirement(key, operator, (labels[key],))
        for operator, keys in (("In", term.match_label_keys), ("NotIn", term.mismatch_label_keys))
        for key in keys
        if key in labels
    )
    own = term.label_selector.match_expressions
    selector = LabelSelector(term.label_selector.match_labels, own + tuple(each for each in extra if each not in own))
    return replace(term, label_selector=selector)
