"""The containers that mutating webhooks inject, learnt from what the namespace's pods have beyond their templates."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import dropwhile

from scheduling.kinds.common.podspec import Container, Labels
from scheduling.kinds.common.security import unpack_security
from scheduling.kinds.controller import CONTROLLER_KINDS, Controller
from scheduling.kinds.pod import PODS, Pod, workload_name
from scheduling.kinds.webhook_configuration import MUTATING_WEBHOOKS
from scheduling.rules.selectors import flattened, matches
from scheduling.rules.text import first_few
from scheduling.simulator.admission.base import Admission
from scheduling.simulator.admission.resources import all_containers


@dataclass(frozen=True, slots=True)
class _Sample:
    """A controller's newest pod."""

    pod: Pod
    injected: frozenset[str]
    controller: Controller


def admit(admission: Admission) -> None:
    pod_set = admission.pod_set
    if pod_set.template is None:  # A cluster's pod has its sidecars already.
        return
    samples = sorted(_samples(admission), key=lambda each: (each.pod.created, each.pod.name))
    # Annotations, which we do not see, make some injectors skip a pod. So its own predecessors are the best guide.
    own = [each for each in samples if each.injected and workload_name(each.pod) == (pod_set.kind, pod_set.name)]
    samples = own[-1:] or samples
    present = {each.name for each in all_containers(admission.spec)}
    names = {name for each in samples for name in each.injected if name not in present}
    if not (names := {name for name in names if not name.startswith(pod_set.template.declined_sidecars)}):
        return
    newest = {name: each for each in samples for name in each.injected & names}
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    for name, sample in sorted(newest.items()):
        containers += tuple(each for each in sample.pod.resource_spec.containers if each.name == name)
        init_containers += tuple(each for each in sample.pod.resource_spec.init_containers if each.name == name)
    # A sidecar that starts first also runs beside every init container.
    spec = admission.spec
    admission.change(containers=spec.containers + containers, init_containers=init_containers + spec.init_containers)
    counted = f"We counted {first_few(names)} for {pod_set.title}"
    # Pods from before the first injection say nothing against it.
    if all(names <= each.injected for each in dropwhile(lambda each: not each.injected, samples)):
        admission.notes.append(f"{counted}, as injected into the pods that run in {pod_set.namespace}.")
    else:
        admission.caveat(f"{counted}, though only some pods in {pod_set.namespace} get that injected.", voids_no=True)


def injects_host_path(admission: Admission) -> bool:
    """Whether a pod that went through the same webhooks has such a volume, and its template has none."""
    packed = (each.controller.packed_security for each in _samples(admission) if each.pod.mounts_host_path)
    return any("hostPath" not in unpack_security(each).volume_sources() for each in packed if each)


def _samples(admission: Admission) -> Iterator[_Sample]:
    """From pods that went through some of the webhooks that this one will, and through no other."""
    namespace_labels = admission.state.namespace_labels(admission.pod_set.namespace)
    selectors = [
        flattened(webhook.object_selector)
        for configuration in (admission.state.snapshot.of(MUTATING_WEBHOOKS) or {}).values()
        for webhook in configuration.webhooks
        if "pods" in webhook.resources and matches(flattened(webhook.namespace_selector), namespace_labels)
    ]

    def called_for(labels: Labels) -> set[int]:
        return {index for index, selector in enumerate(selectors) if matches(selector, labels)}

    if not (ours := called_for(admission.pod_set.labels)):
        return
    for kind in CONTROLLER_KINDS:
        admission.read(kind)
    controllers = {each.uid: each for kind in CONTROLLER_KINDS for each in admission.in_namespace(kind)}
    pods = sorted(admission.in_namespace(PODS), key=lambda pod: pod.created)
    for uid, pod in {pod.owner.uid: pod for pod in pods if pod.owner}.items():
        if uid in controllers and set() < called_for(pod.labels) <= ours:
            names = frozenset(each.name for each in all_containers(pod.resource_spec))
            yield _Sample(pod, names.difference(controllers[uid].containers), controllers[uid])
