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
from scheduling.simulator.admission.resources import (
    as_quantity,
    limits_of,
    requests_of,
    total_requests,
    with_containers,
    with_resources,
)
from scheduling.simulator.podset import PodSet

TOLERATED_FOR_A_WHILE = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")


def with_defaults(pod_set: PodSet) -> PodSet:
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
    """A limit without a request is also the request. A pod with limits of its own requests what its containers do."""
    spec = with_containers(spec, _defaulted)
    if not (limits := limits_of(spec)):
        return spec
    asked = total_requests(replace(spec, resources=None))
    together = {name: as_quantity(asked[name]) for name in ("cpu", "memory") if name in asked}
    return with_resources(spec, limits | together | requests_of(spec), limits)


def _defaulted(container: Container) -> Container:
    limits = limits_of(container)
    return with_resources(container, limits | requests_of(container), limits) if limits else container


def _default_tolerations(own: tuple[Toleration, ...]) -> tuple[Toleration, ...]:
    return tuple(
        Toleration(key, "Exists", effect="NoExecute", toleration_seconds=300)
        for key in TOLERATED_FOR_A_WHILE
        if not any(each.key in ("", key) and each.effect in ("", "NoExecute") for each in own)
    )


def _with_label_keys(affinity: PodAffinity | None, labels: Labels) -> PodAffinity | None:
    return affinity and PodAffinity(
        required=tuple(_merged(term, labels) for term in affinity.required),
        preferred=tuple(
            replace(each, pod_affinity_term=_merged(each.pod_affinity_term, labels)) for each in affinity.preferred
        ),
    )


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
