"""What holds a pod back between its creation and the scheduler. An add-on that models it takes these caveats back."""

from scheduling.rules.text import first_few
from scheduling.simulator.admission.base import Admission
from scheduling.simulator.caveats import Caveat
from scheduling.simulator.podset import PodSet
from scheduling.simulator.template import QUEUE_GROUP, QUEUE_LABEL

_POD_GROUP_LABELS = ("scheduling.x-k8s.io/pod-group", "pod-group.scheduling.sigs.k8s.io")


def validate(admission: Admission) -> None:
    pod_set, spec, template = admission.pod_set, admission.spec, admission.pod_set.template
    if queued := queue_caveat(pod_set):
        if QUEUE_GROUP in admission.state.snapshot.api_groups:
            admission.caveats.append(queued)
        else:
            admission.notes.append(f"{pod_set.title} names a queue, but this cluster has no Kueue to hold it back.")
    if gated := gate_caveat(pod_set):
        admission.caveats.append(gated)
    # A gang is judged by its integration, or else its scheduler is one that we do not know.
    grouped = (template and template.in_pod_group and not pod_set.gang) or any(
        key in pod_set.labels for key in _POD_GROUP_LABELS
    )
    if spec.workload_ref or spec.scheduling_group or (grouped and spec.scheduler_name != "default-scheduler"):
        admission.caveat(f"{pod_set.title} is part of a pod group, which starts only as a whole.", voids_yes=True)


def queue_caveat(pod_set: PodSet) -> Caveat | None:
    """It also voids a no, since a flavor may give the pods a node selector and tolerations."""
    template = pod_set.template
    queue = (pod_set.labels | (template.workload_labels | template.job_labels if template else {})).get(QUEUE_LABEL)
    if not queue:
        return None
    return Caveat(f"{pod_set.title} waits in the Kueue queue {queue[:63]}, whose quota we do not check.", True, True)


def gate_caveat(pod_set: PodSet) -> Caveat | None:
    gates = first_few(gate.name for gate in pod_set.spec.scheduling_gates)
    return Caveat(f"{pod_set.title} waits until its scheduling gates are lifted: {gates}.", True) if gates else None
