"""The updates that the API server refuses, since they change what cannot be changed."""

from collections.abc import Iterator

from scheduling.kinds.common.podspec import PodSpec
from scheduling.kinds.common.quantities import exact
from scheduling.kinds.common.revision import IMMUTABLE_FIELDS
from scheduling.rules.selectors import required_node_affinity
from scheduling.rules.text import join_and
from scheduling.simulator.constraints import affinity_terms, anti_affinity_terms
from scheduling.simulator.podset import PodSet, full_spec
from scheduling.simulator.results import Cause, Diagnosis
from scheduling.simulator.rollout.running import Running


def refused_update(pod_set: PodSet, running: Running, *, changed: bool) -> Diagnosis | None:
    """`changed` says whether its template differs from the cluster's."""
    fields = list(_changed_fields(pod_set, running, changed))
    if not fields:
        return None
    sentence = f"It exists already, and its {join_and(fields)} cannot be changed, so the API server refuses the update."
    return Diagnosis(cause=Cause.REFUSED, sentence=sentence)


def _changed_fields(pod_set: PodSet, running: Running, changed: bool) -> Iterator[str]:
    kind, controller = pod_set.kind, running.controller
    if kind == "Pod" and running.pods:
        yield from _changed_in_pod(pod_set.spec, full_spec(running.pods[0]))
    stored = running.deployment if kind == "Deployment" else controller and controller.revision
    if stored and pod_set.revision and not pod_set.operated and kind != "Pod":
        compared = zip(IMMUTABLE_FIELDS[kind], stored.immutable, pod_set.revision.immutable, strict=False)
        yield from (name for name, old, new in compared if old != new)
    # A Job that is suspended may still be told where to run.
    if kind == "Job" and changed and controller and (controller.replicas or controller.ending):
        yield "pod template"


def _changed_in_pod(new: PodSpec, old: PodSpec) -> Iterator[str]:
    """Admission may have added to the stored pod, so only what the manifest states is compared."""
    stored = {each.name: each.resources for each in (*old.containers, *old.init_containers)}
    for container in (*new.containers, *new.init_containers):
        if container.name not in stored:
            yield "containers"
            break
        had, asks = (exact((each and each.requests) or {}) for each in (stored[container.name], container.resources))
        if any(abs(had.get(name, 0) - amount) >= 10**6 for name, amount in asks.items()):  # It stores thousandths.
            yield "resources"
            break
    if not (new.node_selector or {}).items() <= (old.node_selector or {}).items():
        yield "nodeSelector"
    if any(rules(new) and not rules(old) for rules in (affinity_terms, anti_affinity_terms)) or _moves(new, old):
        yield "affinity"


def _moves(new: PodSpec, old: PodSpec) -> bool:
    """A term that names a node stands for `nodeName`, which the stored pod has in another form."""
    required = required_node_affinity(new)
    named = required and any(term.match_fields for term in required.node_selector_terms)
    return bool(required) and not named and required != required_node_affinity(old)
