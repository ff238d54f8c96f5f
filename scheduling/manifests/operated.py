"""Completes the pod set of one role of an operator's workload."""

from collections.abc import Iterator

import msgspec
from msgspec.structs import replace

from scheduling.kinds.common.kind import DECODE_ERRORS
from scheduling.kinds.common.revision import Revision
from scheduling.kinds.operated import templates_revision
from scheduling.kinds.pod import Owner
from scheduling.manifests.contents import ManifestObject, Part
from scheduling.rules.selectors import flattened
from scheduling.rules.text import first_few
from scheduling.simulator.constraints import affinity_terms, anti_affinity_terms, hard_constraints
from scheduling.simulator.podset import Objection, Operated, PodSet

# How the labels begin that operators and the controllers below them give to pods.
_GIVEN_LABELS = (
    *("jobset.sigs.k8s.io/", "leaderworkerset.sigs.k8s.io/", "ray.io/", "training.kubeflow.org/", "volcano.sh/"),
    *("batch.kubernetes.io/", "job-name", "controller-uid"),
    *("statefulset.kubernetes.io/", "apps.kubernetes.io/", "controller-revision-hash"),
)


def as_operated(pod_set: PodSet, item: ManifestObject, part: Part) -> PodSet:
    """`pod_set` has what its template says. Its `revision` says only whether it may update an object."""
    operator, reading, role = part.operator, part.reading, part.role
    first, watched = role is reading.roles[0], operator.watched
    objects = {f"count/{watched.plural}.{watched.group}": 1, **reading.objects}
    pod_set = replace(
        pod_set,
        replicas=role.replicas,
        keeps_replicas=False,
        labels=pod_set.labels | role.labels,
        owner=Owner(kind=role.owner_kind or item.kind, name=item.placeholder),
        revision=pod_set.revision and _revision(part),
        operated=Operated(
            role=role.name,
            api_version=operator.api_version,
            component=operator.component,
            watched=watched.name,
            selector=role.requirements,
            owner_pattern=role.owner_pattern,
            objects=objects if first else {},
            updatable=operator.updatable,
            minds_env_values=reading.minds_env_values,
            suspended=reading.suspended,
        ),
        unknown=(f"We do not check how the operator of {item.title} is set up.",),
    )
    return replace(pod_set, objections=(*pod_set.objections, *reading.objections, *_labels_we_lack(pod_set)))


def _revision(part: Part) -> Revision:
    reading = part.reading
    if reading.minds_any_change:
        return Revision(template=-1)
    try:
        return templates_revision(msgspec.Raw(msgspec.json.encode(reading.spec.mapping())))
    except (*DECODE_ERRORS, TypeError) as error:
        raise reading.spec.error(f"this cannot be read: {str(error)[:200]}.") from error


def _labels_we_lack(pod_set: PodSet) -> Iterator[Objection]:
    """Such as the index of a pod's Job or group, which differs between the pods of one role."""
    spec = pod_set.spec
    terms, constraints = (*affinity_terms(spec), *anti_affinity_terms(spec)), hard_constraints(spec)
    keys = {key for term in terms for key in term.mismatch_label_keys}
    for rules in (terms, constraints):
        for rule in rules:
            keys.update(rule.match_label_keys, (each.key for each in flattened(rule.label_selector) or ()))
    if lacking := [key for key in keys if key.startswith(_GIVEN_LABELS) and key not in pod_set.labels]:
        sentence = f"{pod_set.title} is placed by labels that its operator sets for each pod: {first_few(lacking)}."
        yield Objection(sentence, voids_no=True)
