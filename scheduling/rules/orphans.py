"""Orphans: unscheduled pods that name a missing claim. Each rule gives a reason to leave the pod alone, or nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from scheduling.rules.objects import PROTECT_ANNOTATION, Pod

RESTORE_LABEL = "velero.io/restore-name"
MOST_RETURNS_PER_HOUR = 3
ANNOTATED = f"It has the annotation {PROTECT_ANNOTATION}."


@dataclass(frozen=True, slots=True)
class StatefulSet:
    name: str
    uid: str
    deleting: bool = False
    templates: tuple[str, ...] = ()  # The names of its claim templates.
    ordered: bool = True  # `podManagementPolicy: OrderedReady`.
    first_ordinal: int = 0
    replicas: int = 1
    protected: bool = False


def claim_names(pod: Pod) -> list[str]:
    return [volume.persistent_volume_claim.claim_name for volume in pod.volumes if volume.persistent_volume_claim]


def ordinal(pod: Pod) -> int | None:
    """The pod's place in its StatefulSet. None if it is not a StatefulSet's pod."""
    owner = pod.owner
    # Other operators have kinds of the same name, with other habits.
    if owner is None or (owner.kind, owner.api_version) != ("StatefulSet", "apps/v1"):
        return None
    prefix, _, number = pod.name.rpartition("-")
    return int(number) if prefix == owner.name and number.isdecimal() else None


def beyond_repair(pod: Pod, missing: Sequence[str], templates: Sequence[str] | None = None) -> str:
    """Deleting helps only if the set then makes every missing claim. Without `templates`, go by the claims' names."""
    if ordinal(pod) is None:
        return "No StatefulSet controls the pod, so deleting it would not bring the claim back."
    for claim in missing:
        template = claim.removesuffix(f"-{pod.name}")
        if template == claim or (templates is not None and template not in templates):
            return (
                f"The claim {claim} is not from a template of the StatefulSet, so deleting the pod would not make it."
            )
    return ""


def set_objection(pod: Pod, statefulset: StatefulSet | None) -> str:
    if statefulset is None:
        return "Its StatefulSet is gone."
    if pod.owner is None or statefulset.uid != pod.owner.uid:
        return "Its StatefulSet was recreated, and is no longer the pod's owner."
    if statefulset.deleting:
        return "Its StatefulSet is being deleted."
    if statefulset.protected:
        return f"Its StatefulSet has the annotation {PROTECT_ANNOTATION}."
    if not 0 <= (ordinal(pod) or 0) - statefulset.first_ordinal < statefulset.replicas:
        return "Its StatefulSet no longer wants this ordinal, so the pod would not come back."
    return ""


def pods_ahead(pod: Pod, statefulset: StatefulSet) -> Iterator[str]:
    """The pods that must be Ready before the set would make this one again."""
    lower = range(statefulset.first_ordinal, ordinal(pod) or 0) if statefulset.ordered else ()
    return (f"{statefulset.name}-{number}" for number in lower)


def pod_objection(pod: Pod | None, uid: str) -> str:
    if pod is None:
        return "The pod is already gone, or has finished."
    if pod.uid != uid:
        return "The pod was recreated: this is another pod of the same name."
    if pod.node:
        return f"The pod has been scheduled, on {pod.node}."
    if pod.deletion_deadline:
        return "The pod is already terminating."
    if pod.protected:
        return ANNOTATED
    if RESTORE_LABEL in pod.labels:
        return f"The pod comes from a restore ({RESTORE_LABEL}), so its data may be coming back."
    return ""
