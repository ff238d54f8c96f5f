"""The gang in which Volcano would schedule a workload's pods."""

from scheduling.kinds.common.podspec import PodSpec
from scheduling.manifests.contents import ManifestObject
from scheduling.manifests.documents import Field
from scheduling.simulator.podset import VOLCANO_SCHEDULER, Gang

_QUEUE = "scheduling.volcano.sh/queue-name"
_MIN_MEMBER = "scheduling.volcano.sh/group-min-member"
_HARMLESS = (_QUEUE, _MIN_MEMBER, "volcano.sh/preemptable", "volcano.sh/cooldown-time")


def read_gang(item: ManifestObject, template: Field, spec: PodSpec) -> Gang | None:
    if spec.scheduler_name != VOLCANO_SCHEDULER:
        return None
    own, outer = template["metadata"]["annotations"], item.field["metadata"]["annotations"]
    unknown = (key for key in (*own.mapping(), *outer.mapping()) if "volcano.sh/" in key and key not in _HARMLESS)
    gang = item.part and item.part.reading.gang
    name = own["scheduling.k8s.io/group-name"].read(str, "")
    if item.part and not (gang or name):  # Its operator may make a PodGroup, by rules of its own.
        return None
    # Volcano's controller makes a PodGroup for pods that name none, and ignores a count that it cannot read.
    written = outer[_MIN_MEMBER].read(str, "") if item.kind != "Pod" else ""
    return Gang(
        name="" if gang else name,
        queue=gang.queue if gang else own[_QUEUE].read(str, "") or "default",
        min_member=gang.min_member if gang else int(written) if written.isdecimal() and len(written) < 10 else 1,
        unknown_annotation=next(unknown, "")[:100],
    )
