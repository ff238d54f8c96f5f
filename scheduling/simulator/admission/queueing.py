"""What holds a pod back between its creation and the scheduler. We do not model when it is let through."""

from scheduling.rules.text import first_few
from scheduling.simulator.admission.base import Admission

QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
_POD_GROUP_LABELS = ("scheduling.x-k8s.io/pod-group", "pod-group.scheduling.sigs.k8s.io")


def validate(admission: Admission) -> None:
    pod_set, spec, template = admission.pod_set, admission.spec, admission.pod_set.template
    queue = (pod_set.labels | (template.workload_labels if template else {})).get(QUEUE_LABEL)
    if queue and "kueue.x-k8s.io" in admission.state.snapshot.api_groups:
        # A flavor may also give the pods a node selector and tolerations.
        sentence = f"{pod_set.title} waits in the Kueue queue {queue[:63]}, whose quota we do not check."
        admission.caveat(sentence, voids_yes=True, voids_no=True)
    if spec.scheduling_gates:
        gates = first_few(gate.name for gate in spec.scheduling_gates)
        admission.caveat(f"{pod_set.title} waits until its scheduling gates are lifted: {gates}.", voids_yes=True)
    grouped = (template and template.in_pod_group) or any(key in pod_set.labels for key in _POD_GROUP_LABELS)
    if spec.workload_ref or spec.scheduling_group or (grouped and spec.scheduler_name != "default-scheduler"):
        admission.caveat(f"{pod_set.title} is part of a pod group, which starts only as a whole.", voids_yes=True)
